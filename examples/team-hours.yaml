# Drains cordoned nodes and keeps replicas apart, within the hours that each team names in unseat/windows.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: RemovePodsViolatingNodeTaints
      - name: RemoveDuplicates
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
      balance:
        enabled: [RemoveDuplicates]
unseat:
  lastPod: spare # a workload's only pod stays
  runOncePods: wait # a running Job is left to finish
  cordonOverridesTeamWindows: false # the default: a drain waits for the team's window too
