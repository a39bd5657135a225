failurePolicy: Fail
matchConstraints:
  # With a wildcard the expressions are not type-checked, which would warn of each loop over an object's fields.
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE], resources: [pods]}
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [pods, pods/*, nodes, nodes/*]}
variables:
  # Labels and annotations that another admission webhook writes whenever a pod or node is updated.
  - name: ignoredKeys
    expression: '[]'
  - name: isDryRun
    expression: has(request.dryRun) && request.dryRun

  # Each part of the object, as it was and as it would be. A part that is missing is empty.
  - name: old
    expression: >-
      {'metadata': dyn(oldObject.metadata), 'spec': oldObject.?spec.orValue({}), 'status': oldObject.?status.orValue({}),
       'labels': oldObject.metadata.?labels.orValue({}), 'annotations': oldObject.metadata.?annotations.orValue({})}
  - name: new
    expression: >-
      {'metadata': dyn(object.metadata), 'spec': object.?spec.orValue({}), 'status': object.?status.orValue({}),
       'labels': object.metadata.?labels.orValue({}), 'annotations': object.metadata.?annotations.orValue({})}
  # For each part, the keys that may differ. Later rules say how. The API server itself keeps three of the metadata's.
  - name: allowed
    expression: >-
      request.resource.resource == 'nodes'
      ? {'metadata': ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion'],
         'spec': ['taints'], 'status': [], 'labels': [], 'annotations': []}
      : {'metadata': ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion', 'ownerReferences'],
         'spec': ['schedulingGates'], 'status': ['nominatedNodeName'],
         'labels': ['unseat/gated-by', 'unseat/released-by', 'pod-template-hash'],
         'annotations': ['unseat/release', 'scale-in.unseat/hint', 'controller.kubernetes.io/pod-deletion-cost']}
  # For each part, the other keys that were added, removed or changed.
  - name: forbidden
    expression: >-
      ['metadata', 'labels', 'annotations', 'spec', 'status'].map(part,
        (variables.new[part].filter(key, !(key in variables.old[part])) +
         variables.old[part].filter(key, !(key in variables.new[part]) || variables.new[part][key] != variables.old[part][key]))
        .filter(key, !(key in variables.allowed[part]) && !(part in ['labels', 'annotations'] && key in variables.ignoredKeys))
        .map(key, part + ' ' + string(key)).join(', '))
      .filter(keys, keys != '')

  - name: oldTaints
    expression: variables.old.spec.?taints.orValue([])
  - name: newTaints
    expression: variables.new.spec.?taints.orValue([])
  # The first is written. The second is an earlier version's, and is only lifted.
  - name: holdKeys
    expression: "['status-taint.cluster-autoscaler.kubernetes.io/unseat-hold', 'unseat/hold']"

  - name: addedOwners
    expression: >-
      variables.new.metadata.?ownerReferences.orValue([]).filter(owner, !(owner in variables.old.metadata.?ownerReferences.orValue([])))
  - name: removedOwners
    expression: >-
      variables.old.metadata.?ownerReferences.orValue([]).filter(owner, !(owner in variables.new.metadata.?ownerReferences.orValue([])))
  - name: oldMark
    expression: variables.old.annotations[?'unseat/release'].orValue('')
  - name: newMark
    expression: variables.new.annotations[?'unseat/release'].orValue('')
  - name: oldHash
    expression: variables.old.labels[?'pod-template-hash'].orValue('')
  - name: newHash
    expression: variables.new.labels[?'pod-template-hash'].orValue('')
  - name: keepsOwners
    expression: >-
      size(variables.addedOwners) + size(variables.removedOwners) == 0 && variables.newMark == variables.oldMark &&
      ['unseat/released-by', 'pod-template-hash'].all(key, variables.new.labels[?key] == variables.old.labels[?key])
  # The pod passes from its ReplicaSet to the Deployment after which that is named. The mark, which is JSON, records
  # this ReplicaSet and this hash, and no others.
  - name: releases
    expression: >-
      !('unseat/released-by' in variables.old.labels) && 'unseat/released-by' in variables.new.labels &&
      !('pod-template-hash' in variables.new.labels) &&
      variables.newMark.contains('"hash":"' + variables.oldHash + '"') &&
      ['"hash":', '"replicaSet":'].all(field, size(variables.newMark.split(field)) == 2) &&
      size(variables.removedOwners) == 1 && size(variables.addedOwners) == 1 &&
      variables.removedOwners.all(rs, rs.kind == 'ReplicaSet' && rs.?controller.orValue(false) &&
        variables.newMark.contains('"replicaSet":{"kind":"ReplicaSet","name":"' + rs.name + '","uid":"' + rs.uid + '"') &&
        variables.addedOwners.all(owner, owner.apiVersion == 'apps/v1' && owner.kind == 'Deployment' &&
          !owner.?controller.orValue(false) && rs.name == owner.name + '-' + variables.oldHash))
  # The pod returns to the ReplicaSet in its mark, from its Deployment and from any controller that has adopted it.
  - name: givesBack
    expression: >-
      'unseat/released-by' in variables.old.labels && !('unseat/released-by' in variables.new.labels) &&
      variables.newMark == '' && variables.oldMark.contains('"hash":"' + variables.newHash + '"') &&
      variables.new.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) &&
      variables.addedOwners.all(rs, rs.apiVersion == 'apps/v1' && rs.kind == 'ReplicaSet' &&
        variables.oldMark.contains('"replicaSet":{"kind":"ReplicaSet","name":"' + rs.name + '","uid":"' + rs.uid + '"')) &&
      variables.removedOwners.all(owner, owner.?controller.orValue(false) ||
        (owner.kind == 'Deployment' && variables.oldMark.contains('"uid":"' + owner.uid + '"')))
validations:
  - expression: request.operation == 'UPDATE' || variables.isDryRun
    message: unseat may create a pod only as a dry run
    reason: Forbidden
  - expression: request.operation == 'CREATE' || size(variables.forbidden) == 0
    message: unseat may change only its own marks
    messageExpression: "'unseat may change only its own marks, and not: ' + variables.forbidden.join(', ')"
    reason: Forbidden
  - expression: >-
      request.operation == 'CREATE' ||
      (variables.newTaints.filter(taint, !(taint.key in variables.holdKeys)) ==
         variables.oldTaints.filter(taint, !(taint.key in variables.holdKeys)) &&
       variables.newTaints.all(taint, taint in variables.oldTaints ||
         (taint.key == variables.holdKeys[0] && taint.effect == 'NoSchedule')))
    message: unseat may add and remove only its own NoSchedule taint
    reason: Forbidden
  # The API server lets nobody add a gate.
  - expression: >-
      request.operation == 'CREATE' ||
      variables.old.spec.?schedulingGates.orValue([]).all(gate,
        gate.name == 'unseat/steering' || gate in variables.new.spec.?schedulingGates.orValue([]))
    message: unseat may remove only its own scheduling gate
    reason: Forbidden
  - expression: >-
      request.operation == 'CREATE' || variables.isDryRun || !('unseat/gated-by' in variables.new.labels) ||
      variables.new.labels[?'unseat/gated-by'] == variables.old.labels[?'unseat/gated-by']
    message: unseat may set the label unseat/gated-by only as a dry run
    reason: Forbidden
  - expression: request.operation == 'CREATE' || variables.keepsOwners || variables.releases || variables.givesBack
    message: unseat may change a pod's owners and its pod-template-hash only to release it from its ReplicaSet, or to give it back
    reason: Forbidden
