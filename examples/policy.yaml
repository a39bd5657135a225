# Moves pods off cordoned or tainted nodes, and keeps the replicas of a workload apart.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNode: 20
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          minReplicas: 2 # a single replica stays where it is
          nodeFit: true
      - name: RemovePodsViolatingNodeTaints
      - name: RemovePodsViolatingInterPodAntiAffinity
      - name: RemoveDuplicates
        args:
          namespaces:
            exclude: [kube-system]
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule, ScheduleAnyway]
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingNodeTaints
          - RemovePodsViolatingInterPodAntiAffinity
      balance:
        enabled:
          - RemoveDuplicates
          - RemovePodsViolatingTopologySpreadConstraint
unseat:
  runOncePods: wait # a running Job is left to finish
  settle: 10s
  maxUnavailablePerWorkload: 25%
