# Empties every node that the cluster can do without, the dearest first, so that an autoscaler can remove it.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: bill
    pluginConfig:
      - name: ConsolidateNodes
    plugins:
      balance:
        enabled: [ConsolidateNodes]
unseat:
  steering: true # sends each replacement to a node that stays; it needs the webhook
  surge: true # starts the replacement of a Deployment's only pod first
  lastPod: spare # an only pod that cannot surge stays
  reserve: {nodes: 1} # room stays for the loss of the largest node
