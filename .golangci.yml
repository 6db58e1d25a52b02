version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, gochecknoinits, misspell, nilerr, nolintlint, revive, unconvert]
  settings:
    staticcheck:
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022] # Its defaults, less the optional rewrites.
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '\.Delete(Collection)?$', pkg: '^k8s\.io/(client-go|apiextensions-apiserver)/', msg: ask the gate for a clearance}
    misspell:
      ignore-rules: [colour]
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: var-naming
    depguard:
      # Imports point one way: data, decisions, the cluster, the library, front ends.
      rules:
        data:
          files: ["**/bundle/*.go", "**/plan/*.go", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal, desc: the public data types rest on nothing internal}
            - {pkg: k8s.io/client-go, desc: the public data types have no client}
        pure:
          files: ["**/internal/{planner,graph,topology,fields,crdcheck,meta,catalog,health,work,record,permit,tally,bundlememo,engine/impact,release/inputs,object/redact}/*.go", "!$test"]
          deny:
            - {pkg: os$, desc: decisions are pure}
            - {pkg: net/http, desc: decisions are pure}
            - {pkg: k8s.io/client-go/rest, desc: decisions are pure}
            - {pkg: k8s.io/client-go/dynamic, desc: decisions are pure}
            - {pkg: dunnage.dev/dunnage/internal/kube, desc: decisions are pure}
            - {pkg: dunnage.dev/dunnage/internal/release/store, desc: decisions are pure}
            - {pkg: dunnage.dev/dunnage/internal/engine/observe, desc: decisions are pure}
            - {pkg: dunnage.dev/dunnage/internal/engine/rollout, desc: decisions are pure}
        loaders:
          files: ["!**/source/**", "!**/internal/build/image/**", "!**/internal/command/split/**", "!$test"]
          deny:
            - {pkg: helm.sh/helm, desc: only the loaders know Helm}
            - {pkg: sigs.k8s.io/kustomize, desc: only the loaders know kustomize}
            - {pkg: github.com/go-git, desc: only the loaders know git}
            - {pkg: github.com/google/go-containerregistry, desc: only the loaders know registries}
        engine:
          files: ["**/internal/{engine,rollout,preflight,observe,scan,migrate,engine/gate,engine/exemption,crd/*,backup,store,blob,lock,cluster}/*.go", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage$, desc: the engine is below the library}
            - {pkg: dunnage.dev/dunnage/source, desc: the engine takes a bundle and loads none}
            - {pkg: dunnage.dev/dunnage/internal/source, desc: the engine takes a bundle and loads none}
            - {pkg: dunnage.dev/dunnage/internal/sandbox, desc: the library builds without the sandbox}
            - {pkg: dunnage.dev/dunnage/internal/cli/report, desc: the library never prints}
        front-ends:
          files: ["!**/cmd/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/cli, desc: nothing rests on a front end}
            - {pkg: github.com/spf13/cobra, desc: only the command line has flags}
        controller:
          files: ["**/internal/controller/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/engine/planner, desc: the controller has no logic of its own for ordering or CRDs}
            - {pkg: dunnage.dev/dunnage/internal/crd/schema, desc: the controller has no logic of its own for ordering or CRDs}
            - {pkg: dunnage.dev/dunnage/internal/engine/rollout, desc: the controller changes a release through the library}
            - {pkg: dunnage.dev/dunnage/internal/crd/migrate, desc: the controller changes a release through the library}
            - {pkg: dunnage.dev/dunnage/source, desc: "it reads local files: a tenant's sources go through origin"}
            - {pkg: dunnage.dev/dunnage/internal/sandbox, desc: the image has no sandbox}
            - {pkg: dunnage.dev/dunnage/internal/console, desc: nothing rests on a front end}
        console:
          files: ["**/internal/console/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage$, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/engine/rollout, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/engine/preflight, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/crd/migrate, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/crd/ownerrefs, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/crd/writer, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/engine/gate, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/backup, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/release/lock, desc: the console cannot write}
            - {pkg: dunnage.dev/dunnage/internal/controller, desc: the console cannot write}
        console-pages:
          files: ["**/internal/console/**", "!**/internal/console/read/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/engine, desc: "only package read has it, behind a transport that refuses writes"}
        sandbox:
          files: ["!**/internal/sandbox/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: only the sandbox links the control plane}
            - {pkg: go.etcd.io, desc: only the sandbox links etcd}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The lock and the record's parts are Dunnage's own, and tests and the sandbox play other writers.
      - {path: '_test\.go$|^internal/(engine/gate|lock|blob|sandbox|fixture|migrate/kindtest|bench)/', linters: [forbidigo]}
      # Published kustomizations still use the fields that kustomize deprecates.
      - {path: internal/source/kustomize/, linters: [staticcheck], text: "SA1019: k\\."}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
