# Python 3.11 is what the tests run on.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/unseat \
 && pip --python /opt/unseat/bin/python install --no-cache-dir --compile --constraint requirements.lock .

FROM ${BASE}
# The base image ships no bytecode, and a read-only root file system could never keep any.
RUN python -m compileall -q -x 'test|site-packages' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/unseat /opt/unseat
ENV PATH=/opt/unseat/bin:$PATH
USER 1000:1000
EXPOSE 8080
ENTRYPOINT ["unseat"]
CMD ["--help"]
