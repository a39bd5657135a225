# Moves pods off cordoned nodes, and takes no workload down.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: drain
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            defaultDisabled:
              - PodsWithLocalStorage # an emptyDir is lost when its pod moves
              - SystemCriticalPods # such as CoreDNS
      - name: RemovePodsViolatingNodeTaints
        args:
          includedTaints: [node.kubernetes.io/unschedulable] # cordons only
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
unseat:
  surge: true # starts the replacement of a Deployment's only pod first
  lastPod: spare # an only pod that cannot surge stays
  runOncePods: wait # a running Job is left to finish
  brakes:
    cordonedNodes: 50% # the largest wave; the default is 10%, or three nodes
