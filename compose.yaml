# NATS and the three services, against your kubeconfig, in a dry run. See docs/deploying.md.
#
#   UNSEAT_UID=$(id -u) docker compose up --build --scale planner=3
name: unseat

x-policy: &policy
  # The folder, since an editor replaces the file and a mount of the file would keep the old one.
  type: bind
  source: ${UNSEAT_POLICY_DIR:-./examples}
  target: /etc/unseat/policy
  read_only: true
  bind: {create_host_path: false}

x-kubeconfig: &kubeconfig
  type: bind
  source: ${KUBECONFIG:-~/.kube/config}
  target: /etc/unseat/kubeconfig
  read_only: true
  bind: {create_host_path: false}

x-service: &service
  build: .
  # A kubeconfig is readable only by its owner.
  user: ${UNSEAT_UID:-1000}
  read_only: true
  # The Kubernetes client writes a kubeconfig's inline certificates to temporary files.
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on: [nats]
  environment:
    UNSEAT_NATS_URL: nats://nats:4222
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 15s
    start_period: 60s

services:
  nats:
    image: nats:2.15.1-alpine
    command: [nats-server, --jetstream, --store_dir=/data]
    restart: unless-stopped
    networks: [bus]
    volumes: ["jetstream:/data"]

  watcher:
    <<: *service
    command:
      - watcher
      - --policy-config-file=/etc/unseat/policy/policy.yaml
      - --http-address=:8080
      - --kubeconfig=/etc/unseat/kubeconfig
    networks: [bus, default]
    volumes: [*policy, *kubeconfig]

  planner:
    <<: *service
    command:
      - planner
      - --policy-config-file=/etc/unseat/policy/policy.yaml
      - --http-address=:8080
    networks: [bus]
    volumes: [*policy]

  evictor:
    <<: *service
    command:
      - evictor
      - --policy-config-file=/etc/unseat/policy/policy.yaml
      - --http-address=:8080
      - --kubeconfig=/etc/unseat/kubeconfig
      - --dry-run=${UNSEAT_DRY_RUN:-true}
      - --descheduling-interval=${UNSEAT_INTERVAL:-5m}
    # Before it stops, it gives released pods back, for up to 20 s, and lifts its holds, for up to 10 s.
    stop_grace_period: 45s
    networks: [bus, default]
    volumes: [*policy, *kubeconfig]

networks:
  # This NATS asks for no password, so it publishes no port and has no route out.
  bus: {internal: true}

volumes:
  jetstream: {}
