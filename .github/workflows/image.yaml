# Builds the image for amd64 and arm64. A tag such as v0.1.0 also pushes it, if the repository has these:
#   variables  REGISTRY (the host), IMAGE (the full name, without a tag), REGISTRY_USER
#   secret     REGISTRY_PASSWORD; without it, the workflow's own token is used
name: image

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read
  packages: write

env:
  PUSH: ${{ github.ref_type == 'tag' && vars.IMAGE != '' }}

jobs:
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Start the image as the chart does, with a read-only root
        run: |
          docker buildx build --load --tag unseat:trial .
          docker run --rm --read-only --cap-drop ALL --volume "$PWD/examples:/examples:ro" unseat:trial \
            plan --policy-config-file /examples/policy.yaml --snapshot /examples/cluster.yaml

      - if: env.PUSH == 'true'
        uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}

      - id: names
        uses: docker/metadata-action@v5
        with:
          images: ${{ vars.IMAGE || 'unseat' }}
          tags: |
            type=semver,pattern={{version}}
            type=sha

      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: ${{ env.PUSH }}
          tags: ${{ steps.names.outputs.tags }}
          labels: ${{ steps.names.outputs.labels }}
