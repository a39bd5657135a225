# Empties the nodes that are at most half full, so that an autoscaler can remove them.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: pack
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
