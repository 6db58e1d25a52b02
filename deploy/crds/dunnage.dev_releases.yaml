---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: releases.dunnage.dev
spec:
  group: dunnage.dev
  names:
    kind: Release
    listKind: ReleaseList
    plural: releases
    singular: release
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.sources[0].resolved
      name: Resolved
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Release installs a bundle, keeps it up to date and corrects drift.
          The release has the same name and namespace as this object.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ReleaseSpec says what to install, with which identity, and
              how.
            properties:
              adopt:
                description: Adopt takes over objects that already exist and belong
                  to no release.
                type: boolean
              allow:
                description: Allow accepts findings that would otherwise refuse a
                  run. Each entry accepts one finding code on one object.
                items:
                  description: Permit accepts one finding on one object.
                  properties:
                    code:
                      description: Code is the code of the finding to accept.
                      enum:
                      - field-in-use
                      - objects-invalid
                      - rewrite-loses
                      - immutable-field
                      - volume-data
                      - volumes-unchecked
                      - suspicious-prune
                      - stray-webhook
                      type: string
                    object:
                      description: Object is "name", "namespace/name", "Kind/name"
                        or "Kind/namespace/name".
                      maxLength: 400
                      minLength: 1
                      type: string
                  required:
                  - code
                  - object
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              deletion:
                description: Deletion says what happens when the Release is deleted.
                properties:
                  crds:
                    description: CRDs also deletes the release's CRDs, except those
                      that another release ships too.
                    type: boolean
                  instances:
                    description: |-
                      Instances says what happens to custom resources that the release does not manage. If it is unset, a removal
                      is refused when it would delete such a custom resource, or leave one stuck without its controller.
                    enum:
                    - Delete
                    - Keep
                    - Orphan
                    type: string
                  policy:
                    description: |-
                      Policy is Delete (the default), which removes the release's objects; Keep, which leaves the release installed for
                      the command line to manage; or Forget, which leaves the objects running and drops the release's record and labels.
                    enum:
                    - Delete
                    - Keep
                    - Forget
                    type: string
                type: object
                x-kubernetes-validations:
                - message: crds and instances need the policy Delete
                  rule: '!has(self.policy) || self.policy == ''Delete'' || !(has(self.crds)
                    && self.crds) && !has(self.instances)'
              dependsOn:
                description: DependsOn lists the Releases that must be ready before
                  this one is installed or upgraded.
                items:
                  description: Dependency names another Release.
                  properties:
                    name:
                      maxLength: 53
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace defaults to this Release's namespace.
                        For another namespace, the ServiceAccount needs permission
                        to get that Release.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              instances:
                description: |-
                  Instances says what happens to custom resources that the release does not manage, when
                  an upgrade removes their CRD or their controller. If it is unset, such an upgrade is refused.
                enum:
                - Delete
                - Keep
                - Orphan
                type: string
              interval:
                default: 10m
                description: Interval is how often the sources are checked for changes.
                  Drift is corrected at once, regardless of it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 10m
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              keepVolumes:
                description: |-
                  KeepVolumes keeps the volumes that an upgrade or a removal would delete along with their owners.
                  Without it, such a run is refused, unless allow accepts volume-data for them.
                type: boolean
              noHooks:
                description: NoHooks skips the bundle's Helm hooks.
                type: boolean
              noRollback:
                description: NoRollback turns off the automatic rollback, and leaves
                  a failed run where it stopped.
                type: boolean
              noWait:
                description: NoWait skips waiting for objects to become ready, except
                  for those that a later step depends on.
                type: boolean
              patches:
                description: Patches change the objects of the sources, in order.
                  Each must match an object.
                items:
                  description: Patch changes objects of the sources, as an entry of
                    "patches" does in a kustomization. It cannot name a file.
                  properties:
                    options:
                      description: Options let a strategic merge patch with a target
                        give its own name or kind to the object.
                      properties:
                        allowKindChange:
                          description: AllowKindChange gives the patch's kind to the
                            object.
                          type: boolean
                        allowNameChange:
                          description: AllowNameChange gives the patch's name to the
                            object.
                          type: boolean
                      type: object
                    patch:
                      description: Patch is the text of a strategic merge patch, of
                        several, or of a JSON patch.
                      maxLength: 262144
                      minLength: 1
                      type: string
                    target:
                      description: Target selects the objects. A strategic merge patch
                        needs none if it has its object's kind and name.
                      properties:
                        annotationSelector:
                          description: AnnotationSelector is a selector in the same
                            form, for annotations.
                          maxLength: 1024
                          type: string
                        group:
                          description: Group is a regular expression for the whole
                            API group.
                          maxLength: 1024
                          type: string
                        kind:
                          description: Kind is a regular expression for the whole
                            kind.
                          maxLength: 1024
                          type: string
                        labelSelector:
                          description: LabelSelector is a selector such as "app=web,tier!=db".
                          maxLength: 1024
                          type: string
                        name:
                          description: Name is a regular expression for the whole
                            name.
                          maxLength: 1024
                          type: string
                        namespace:
                          description: Namespace is a regular expression for the whole
                            namespace. An object that names none is in the Release's.
                          maxLength: 1024
                          type: string
                        version:
                          description: Version is a regular expression for the whole
                            API version, without its group.
                          maxLength: 1024
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              retryInterval:
                default: 10m
                description: RetryInterval is the delay before a failed run is retried.
                  It doubles with each further failure, up to 64 times this value.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 10m
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              serviceAccountName:
                description: ServiceAccountName names a ServiceAccount in this namespace.
                  The controller impersonates it for everything that it reads and
                  writes.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              sources:
                description: Sources are loaded and combined into one bundle.
                items:
                  description: Source is one place that objects come from.
                  properties:
                    chart:
                      description: Chart contains the settings for a source that is
                        a Helm chart.
                      properties:
                        regenerate:
                          description: |-
                            Regenerate lists Secrets, each as NAME or NAME/KEY, whose random values are generated again.
                            An entry takes effect once, when it is added.
                          items:
                            maxLength: 507
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: set
                        releaseName:
                          description: ReleaseName is the release name that the chart's
                            templates see. It defaults to the Release's name.
                          maxLength: 53
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        repo:
                          description: Repo is the URL of a chart repository. If it
                            is set, location is the name of a chart in that repository.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: a password belongs in the Secret that secretRef
                              names
                            rule: '!self.matches(''^(git::)?[a-zA-Z+]+://[^/@]*:[^/@]*@'')'
                        values:
                          description: Values are inline values. They override valuesFrom.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: ValuesFrom lists values files in ConfigMaps
                            and Secrets. Later files override earlier ones.
                          items:
                            description: KeyReference names one key of a ConfigMap
                              or Secret in the Release's namespace.
                            properties:
                              key:
                                maxLength: 253
                                minLength: 1
                                type: string
                              kind:
                                enum:
                                - ConfigMap
                                - Secret
                                type: string
                              name:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - kind
                            - name
                            type: object
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        version:
                          description: Version is a chart version, or a range of versions.
                          maxLength: 256
                          type: string
                      type: object
                    configMap:
                      description: ConfigMap names a ConfigMap whose keys are read
                        as the files of a folder.
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    location:
                      description: Location is a URL (https://, oci://, git), or the
                        name of a chart in chart.repo.
                      maxLength: 2048
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: a password belongs in the Secret that secretRef names
                        rule: '!self.matches(''^(git::)?[a-zA-Z+]+://[^/@]*:[^/@]*@'')'
                    plainHTTP:
                      description: |-
                        PlainHTTP allows connections without TLS to an OCI registry, its token server and its storage, and allows
                        sending credentials to an http:// location. It also applies to the source's chart dependencies and kustomize bases.
                      type: boolean
                    secretRef:
                      description: SecretRef names the Secret with the credentials
                        for the location.
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    watchNamespaces:
                      description: WatchNamespaces lists the namespaces that the operator
                        of an OLM bundle watches.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: set
                  type: object
                  x-kubernetes-validations:
                  - message: give either location or configMap
                    rule: has(self.location) != has(self.configMap)
                  - message: secretRef needs a location
                    rule: '!has(self.secretRef) || has(self.location)'
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              suspend:
                description: Suspend stops all reconciliation and interrupts a run
                  in progress. While it is set, the command line may change the release.
                type: boolean
              timeout:
                default: 5m
                description: Timeout is the longest time that a run may go without
                  progress.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 5m
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              verifyKey:
                description: |-
                  VerifyKey refers to a public key in PEM format. If it is set, every download
                  must be an OCI artifact that was signed by cosign with the matching private key.
                properties:
                  key:
                    maxLength: 253
                    minLength: 1
                    type: string
                  kind:
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - key
                - kind
                - name
                type: object
            required:
            - serviceAccountName
            - sources
            type: object
          status:
            default: {}
            description: ReleaseStatus is the state that the controller last observed.
              It does not change while the release is in a steady state.
            properties:
              apis:
                description: APIs lists the kinds that the release provides, controls
                  or has custom resources of. The list's length is limited.
                items:
                  description: API is a kind that is not built into Kubernetes.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    presence:
                      description: Presence is installed, not-installed or unavailable.
                      type: string
                    provider:
                      description: Provider is bundle, controller, release or other.
                      type: string
                    storageVersion:
                      type: string
                    versions:
                      description: Versions are those that are served, the preferred
                        one first.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - group
                  - presence
                  - provider
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failure:
                description: Failure is set while the controller backs off from a
                  run that failed.
                properties:
                  attempt:
                    description: Attempt identifies the spec and the sources that
                      were tried. A change to either is tried at once.
                    type: string
                  count:
                    description: Count is how often this attempt has failed.
                    format: int64
                    type: integer
                  message:
                    type: string
                  reason:
                    description: Reason and Message are those of the Ready condition
                      after the run.
                    type: string
                  retryAt:
                    description: RetryAt is when the attempt is retried.
                    format: date-time
                    type: string
                required:
                - attempt
                - count
                - message
                - reason
                - retryAt
                type: object
              findings:
                description: Findings lists the findings of the last run, the most
                  severe first. Their number and length are limited.
                items:
                  description: Finding is a problem or a notice about the release.
                    docs/reference/findings.md lists the codes.
                  properties:
                    code:
                      type: string
                    details:
                      description: Details are further lines, and the other objects
                        that the finding is about.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    hint:
                      description: Hint says what to do next.
                      type: string
                    object:
                      description: Object is "Kind namespace/name", or "Kind name".
                      type: string
                    origin:
                      description: Origin is the object's file and line.
                      type: string
                    severity:
                      description: Severity is error, warning, accepted or unchecked.
                      type: string
                    summary:
                      type: string
                  required:
                  - code
                  - severity
                  - summary
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that the conditions
                  refer to.
                format: int64
                type: integer
              observedReconcile:
                description: ObservedReconcile is the value of the annotation dunnage.dev/reconcile
                  that the conditions refer to.
                type: string
              omittedAPIs:
                description: OmittedAPIs is the number of kinds that did not fit in
                  the list.
                format: int64
                type: integer
              omittedFindings:
                description: OmittedFindings is the number of findings that did not
                  fit in the list.
                format: int64
                type: integer
              omittedOutside:
                description: OmittedOutside is the number of objects that did not
                  fit in the list.
                format: int64
                type: integer
              outside:
                description: |-
                  Outside lists the release's objects that are cluster-scoped or in other namespaces. The list's length is limited.
                  If the Release's namespace is deleted, and the release's record with it, the controller finds them by this list.
                items:
                  description: ObjectReference names one of a release's objects.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              revision:
                description: Revision is the number of the latest revision in the
                  release's history.
                format: int64
                type: integer
              services:
                description: |-
                  Services lists the release's Services in its own namespace, if it has objects outside that namespace. If the namespace
                  is deleted, the controller uses them to find the webhooks that an operator registered and that can no longer be called.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              sources:
                description: Sources are those of the last revision that succeeded.
                items:
                  description: ResolvedSource is a location, and the digest or commit
                    that it resolved to.
                  properties:
                    location:
                      type: string
                    resolved:
                      type: string
                  required:
                  - location
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name of a release has at most 53 characters
          rule: self.metadata.name.size() <= 53
        - message: a release cannot depend on itself
          rule: '!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, has(d.__namespace__)
            || d.name != self.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
