# Gathers small GPU pods on few nodes, so that whole nodes are free for large ones.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: gpus
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            defaultDisabled: [PodsWithLocalStorage] # an emptyDir is lost when its pod moves
      - name: HighNodeUtilization
        args:
          thresholds: {nvidia.com/gpu: 50}
          evictionModes: [OnlyThresholdingResources] # pods without a GPU may stay
    plugins:
      balance:
        enabled: [HighNodeUtilization]
unseat:
  steering: true # sends each replacement to a node that stays; it needs the webhook
  surge: true # starts the replacement of a Deployment's only pod first
  lastPod: spare # an only pod that cannot surge stays
