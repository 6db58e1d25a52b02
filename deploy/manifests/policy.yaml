# Refuses "kubectl delete --cascade=orphan" on a Release. A release's objects have no owner reference to it, so that
# option would not keep them. The controller cannot honor it either, because the orphan finalizer is gone within moments.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: dunnage-no-orphaning
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [dunnage.dev], apiVersions: ["*"], resources: [releases], operations: [DELETE]}
      - {apiGroups: [core.rukpak.io], apiVersions: ["*"], resources: [bundledeployments], operations: [DELETE]}
  matchConditions:
    - name: orphans
      expression: request.?options.?propagationPolicy.orValue('') == 'Orphan' || request.?options.?orphanDependents.orValue(false) == true
    - name: served
      expression: has(oldObject.metadata.finalizers) && 'dunnage.dev/remove' in oldObject.metadata.finalizers
  variables:
    - name: settings
      expression: "request.resource.group == 'dunnage.dev' ? dyn(oldObject.spec) : dyn(oldObject.spec).?config.orValue({})"
  validations:
    - expression: variables.settings.?deletion.?policy.orValue('Delete') in ['Keep', 'Forget']
      messageExpression: >-
        'an orphaning deletion would still remove the release. To keep its objects, first set ' +
        (request.resource.group == 'dunnage.dev' ? 'spec' : 'spec.config') + '.deletion.policy to Keep or Forget'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: dunnage-no-orphaning
spec:
  policyName: dunnage-no-orphaning
  validationActions: [Deny]
