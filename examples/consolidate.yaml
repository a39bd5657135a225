# Empties cordoned and underused nodes, so that an autoscaler can remove them, and keeps replicas apart.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          minReplicas: 2 # a single replica stays where it is
      - name: RemovePodsViolatingNodeTaints
      - name: RemoveDuplicates
      - name: HighNodeUtilization
        args:
          thresholds: {cpu: 40, memory: 40}
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
      balance:
        enabled: [RemoveDuplicates, HighNodeUtilization]
unseat:
  runOncePods: wait # a running Job is left to finish
  holdNodes: true # taints a node while it is emptied, so that its pods do not come back
