# Relieves busy nodes by day, and packs pods onto fewer nodes from 22:00 to 06:00.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: day
    pluginConfig:
      - name: LowNodeUtilization
        args:
          thresholds: {cpu: 20, memory: 20}
          targetThresholds: {cpu: 90, memory: 90} # as full as packing makes a node, so the two agree
    plugins:
      balance:
        enabled: [LowNodeUtilization]
  - name: night
    pluginConfig:
      - name: HighNodeUtilization
        args:
          thresholds: {cpu: 50, memory: 50}
    plugins:
      balance:
        enabled: [HighNodeUtilization]
unseat:
  steering: true # sends each replacement to a node that stays; it needs the webhook
  surge: true # starts the replacement of a Deployment's only pod first
  lastPod: spare # an only pod that cannot surge stays
  packingHeadroom: 10% # of each node's cpu and memory stays free
  profiles:
    day:
      windows:
        - {cron: "0 6 * * *", duration: 16h, timeZone: Europe/Berlin}
    night:
      windows:
        - {cron: "0 22 * * *", duration: 8h, timeZone: Europe/Berlin}
