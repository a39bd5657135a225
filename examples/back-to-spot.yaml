# Moves pods from on-demand nodes to the free room of spot nodes, and keeps one pod of each workload on demand.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: spot
    pluginConfig:
      - name: ConsolidateNodes
        args:
          spot: replicated # `always` moves the last one too
    plugins:
      balance:
        enabled: [ConsolidateNodes]
unseat:
  steering: true # sends each replacement to a node that stays; it needs the webhook
  surge: true # starts the replacement of a Deployment's only pod first
  lastPod: spare # an only pod that cannot surge stays
  pools: # put in what you pay
    - {nodeSelector: "eks.amazonaws.com/capacityType=SPOT", pricePerHour: 0.14}
    - {nodeSelector: "eks.amazonaws.com/capacityType=ON_DEMAND", pricePerHour: 0.384}
