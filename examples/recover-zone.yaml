# Spreads workloads out again when a zone's nodes come back.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: spread
    pluginConfig:
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule, ScheduleAnyway] # the default is only the first
      - name: RemoveDuplicates # for workloads that have no constraint
    plugins:
      balance:
        enabled: [RemovePodsViolatingTopologySpreadConstraint, RemoveDuplicates]
unseat:
  lastPod: spare # a workload's only pod stays
