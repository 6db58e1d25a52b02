---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundledeployments.core.rukpak.io
spec:
  group: core.rukpak.io
  names:
    kind: BundleDeployment
    listKind: BundleDeploymentList
    plural: bundledeployments
    shortNames:
    - bd
    - bds
    singular: bundledeployment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.activeBundle
      name: Active Bundle
      type: string
    - jsonPath: .status.conditions[?(@.type=="Installed")].reason
      name: Install State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.provisionerClassName
      name: Provisioner
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: BundleDeployment keeps a bundle installed, with the controller's
          own permissions.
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
            description: Spec says what is installed.
            properties:
              config:
                description: Config contains a chart's values, and the settings that
                  docs/guides/controller.md lists.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              provisionerClassName:
                description: |-
                  ProvisionerClassName selects the provisioner that reconciles this object.
                  Dunnage handles core-rukpak-io-plain, core-rukpak-io-registry and core-rukpak-io-helm.
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              template:
                description: Template describes the bundle.
                properties:
                  metadata:
                    description: 'Metadata has no effect: rukpak puts it on a Bundle
                      object, and Dunnage makes none.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: BundleSpec gives a bundle's format and source.
                    properties:
                      provisionerClassName:
                        description: ProvisionerClassName is the bundle's format.
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      source:
                        description: Source is where a bundle is stored. Secrets are
                          read from the controller's system namespace.
                        properties:
                          configMaps:
                            items:
                              description: Folder is a ConfigMap whose keys are files
                                of the bundle.
                              properties:
                                configMap:
                                  description: Named is an object in the controller's
                                    system namespace.
                                  properties:
                                    name:
                                      type: string
                                  type: object
                                path:
                                  description: Path is the folder of those files,
                                    relative to the bundle's root.
                                  type: string
                              required:
                              - configMap
                              type: object
                            type: array
                          git:
                            description: Git is a bundle in a repository.
                            properties:
                              auth:
                                description: Auth is how to log in to a server.
                                properties:
                                  insecureSkipVerify:
                                    description: InsecureSkipVerify accepts any certificate
                                      or host key from the server.
                                    type: boolean
                                  secret:
                                    description: Secret has a username and password,
                                      or an ssh-privatekey and ssh-knownhosts.
                                    properties:
                                      name:
                                        type: string
                                    type: object
                                type: object
                              directory:
                                description: Directory is the bundle's root. For a
                                  plain bundle, it contains the folder "manifests".
                                type: string
                              ref:
                                description: GitRef selects a commit. Exactly one
                                  of its fields must be set.
                                properties:
                                  branch:
                                    type: string
                                  commit:
                                    type: string
                                  tag:
                                    type: string
                                type: object
                              repository:
                                type: string
                            required:
                            - ref
                            - repository
                            type: object
                          http:
                            description: HTTP is a bundle in an archive on a web server.
                            properties:
                              auth:
                                description: Auth is how to log in to a server.
                                properties:
                                  insecureSkipVerify:
                                    description: InsecureSkipVerify accepts any certificate
                                      or host key from the server.
                                    type: boolean
                                  secret:
                                    description: Secret has a username and password,
                                      or an ssh-privatekey and ssh-knownhosts.
                                    properties:
                                      name:
                                        type: string
                                    type: object
                                type: object
                              url:
                                type: string
                            required:
                            - url
                            type: object
                          image:
                            description: Image is a bundle in a registry.
                            properties:
                              pullSecret:
                                description: PullSecret names a Secret with a Docker
                                  configuration.
                                type: string
                              ref:
                                type: string
                            required:
                            - ref
                            type: object
                          local:
                            description: Local is a bundle whose manifests are the
                              keys of one ConfigMap.
                            properties:
                              configMap:
                                description: Placed is an object in any namespace.
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                            required:
                            - configMap
                            type: object
                          type:
                            description: 'Type selects the field that is used: image,
                              git, http, local or configMaps.'
                            type: string
                          upload:
                            description: Upload is not supported.
                            type: object
                        required:
                        - type
                        type: object
                    required:
                    - provisionerClassName
                    - source
                    type: object
                required:
                - spec
                type: object
            required:
            - provisionerClassName
            - template
            type: object
          status:
            description: Status is the state that the controller last observed.
            properties:
              activeBundle:
                description: ActiveBundle names the content that was last installed.
                type: string
              conditions:
                description: Conditions are HasValidBundle and Installed.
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
              observedGeneration:
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
