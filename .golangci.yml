version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, gochecknoinits, lll, misspell, nilerr, nolintlint, revive, unconvert]
  settings:
    staticcheck:
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022] # Its defaults, less the optional rewrites.
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '\.Delete(Collection)?$', pkg: '^k8s\.io/(client-go|apiextensions-apiserver)/', msg: ask the gate for a clearance}
    lll:
      line-length: 140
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
      # The layers, from the bottom up. Each rule denies the whole module, and then allows only its own layer and layers below.
      # depguard sees only direct imports, but what a layer may import can itself import nothing higher. So the rules hold for
      # indirect imports too. Keep it so: never allow one package of a higher layer. No layer may import a new folder until it
      # is placed here. No entry may be a prefix of another in its list, because depguard looks only at the nearest.
      rules:
        data:
          list-mode: lax
          files: ["${config-path}/{api,bundle,plan}/**", "**/internal/sandbox/info/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "data types import nothing internal"}
            - {pkg: k8s.io/client-go, desc: data types have no client}
        pure:
          list-mode: lax
          files: ["**/internal/{object,finding}/**", "**/internal/crd/{fence,schema,versions}/**",
            "**/internal/release/{inputs,record}/**", "**/internal/engine/{approval,impact,model,planner}/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/crd/fence,
            dunnage.dev/dunnage/internal/crd/schema, dunnage.dev/dunnage/internal/crd/versions,
            dunnage.dev/dunnage/internal/engine/approval, dunnage.dev/dunnage/internal/engine/impact,
            dunnage.dev/dunnage/internal/engine/model, dunnage.dev/dunnage/internal/engine/planner,
            dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/inputs,
            dunnage.dev/dunnage/internal/release/record, dunnage.dev/dunnage/plan, k8s.io/client-go/kubernetes/scheme,
            k8s.io/client-go/util/cert]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "decisions do no I/O, and import only each other"}
            - {pkg: k8s.io/client-go, desc: decisions do no I/O}
            - {pkg: net/http, desc: decisions do no I/O}
            - {pkg: os$, desc: decisions do no I/O}
            - {pkg: os/exec, desc: decisions do no I/O}
        fileio:
          files: ["**/internal/fileio/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: it is plumbing for every layer that does I/O}
        kube:
          list-mode: lax
          files: ["**/internal/kube/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/finding/,
            dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "requests know nothing of releases or plans"}
        release-backup-crd:
          list-mode: lax
          files: ["**/internal/{release,backup,crd}/**", "!**/kindtest/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/backup,
            dunnage.dev/dunnage/internal/crd/, dunnage.dev/dunnage/internal/engine/approval, dunnage.dev/dunnage/internal/engine/impact,
            dunnage.dev/dunnage/internal/engine/model, dunnage.dev/dunnage/internal/engine/planner, dunnage.dev/dunnage/internal/fileio,
            dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/,
            dunnage.dev/dunnage/internal/release/, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "release, backup and crd are below the engine"}
        engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/backup,
            dunnage.dev/dunnage/internal/crd/, dunnage.dev/dunnage/internal/engine, dunnage.dev/dunnage/internal/fileio,
            dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/,
            dunnage.dev/dunnage/internal/release/, dunnage.dev/dunnage/internal/sandbox/info, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the engine takes a bundle and loads none, never prints, and links no sandbox"}
        # The commands apis and restore are methods of Client, so their packages are part of the library. The console reads through doctor.
        library:
          list-mode: lax
          files: ["${config-path}/*.go", "**/internal/command/{apis,doctor,restore}/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/backup,
            dunnage.dev/dunnage/internal/command/apis, dunnage.dev/dunnage/internal/command/doctor,
            dunnage.dev/dunnage/internal/command/restore, dunnage.dev/dunnage/internal/crd/,
            dunnage.dev/dunnage/internal/engine, dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/,
            dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/,
            dunnage.dev/dunnage/internal/sandbox/info, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the library loads no source, never prints, and links no sandbox"}
        # Package publish loads a source as a program would, so it counts as a command.
        source:
          list-mode: lax
          files: ["${config-path}/source/**", "**/internal/source/**", "!**/internal/source/publish/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/crd/schema,
            dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/kube,
            dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/, dunnage.dev/dunnage/internal/source/,
            dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the loaders make a bundle, and apply none"}
        command:
          list-mode: lax
          files: ["**/internal/command/**", "**/internal/source/publish/**", "!$test"]
          allow: [
            dunnage.dev/dunnage$, dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/backup,
            dunnage.dev/dunnage/internal/command/, dunnage.dev/dunnage/internal/crd/, dunnage.dev/dunnage/internal/engine,
            dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/kube,
            dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/, dunnage.dev/dunnage/internal/sandbox,
            dunnage.dev/dunnage/internal/source/, dunnage.dev/dunnage/plan, dunnage.dev/dunnage/source]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "a command returns a value, which a front end words"}
        # It has no public loader, which reads local files: a tenant's sources go through origin. Its image has no sandbox.
        controller:
          list-mode: lax
          files: ["**/internal/controller/**", "!$test"]
          allow: [
            dunnage.dev/dunnage$, dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/backup,
            dunnage.dev/dunnage/internal/command/apis, dunnage.dev/dunnage/internal/controller, dunnage.dev/dunnage/internal/crd/,
            dunnage.dev/dunnage/internal/engine, dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/,
            dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/,
            dunnage.dev/dunnage/internal/source/, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the controller imports no other front end, no public loader and no sandbox"}
        # This rule and the next two also forbid direct imports of lower layers, which are still reached indirectly.
        controller-logic:
          files: ["**/internal/controller/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/crd/migrate, desc: the controller changes a release through the library}
            - {pkg: dunnage.dev/dunnage/internal/crd/schema, desc: the controller has no logic of its own for ordering or CRDs}
            - {pkg: dunnage.dev/dunnage/internal/engine/planner, desc: the controller has no logic of its own for ordering or CRDs}
            - {pkg: dunnage.dev/dunnage/internal/engine/rollout, desc: the controller changes a release through the library}
            - {pkg: dunnage.dev/dunnage/internal/source/publish, desc: it imports the public loader}
        console:
          list-mode: lax
          files: ["**/internal/console/**", "!**/internal/console/read/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/console,
            dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/, dunnage.dev/dunnage/internal/kube,
            dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/store, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the console cannot write, and only its package read has the engine"}
        # The engine can write, so package read gives it a transport that refuses writes.
        console-read:
          list-mode: lax
          files: ["**/internal/console/read/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/api/, dunnage.dev/dunnage/bundle, dunnage.dev/dunnage/internal/command/apis,
            dunnage.dev/dunnage/internal/command/doctor, dunnage.dev/dunnage/internal/command/stack$,
            dunnage.dev/dunnage/internal/console/, dunnage.dev/dunnage/internal/crd/fence, dunnage.dev/dunnage/internal/crd/schema,
            dunnage.dev/dunnage/internal/crd/versions, dunnage.dev/dunnage/internal/engine$,
            dunnage.dev/dunnage/internal/engine/approval, dunnage.dev/dunnage/internal/engine/impact,
            dunnage.dev/dunnage/internal/engine/model, dunnage.dev/dunnage/internal/engine/observe,
            dunnage.dev/dunnage/internal/engine/planner, dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/finding/,
            dunnage.dev/dunnage/internal/kube, dunnage.dev/dunnage/internal/object/, dunnage.dev/dunnage/internal/release/blob,
            dunnage.dev/dunnage/internal/release/inputs, dunnage.dev/dunnage/internal/release/record,
            dunnage.dev/dunnage/internal/release/store, dunnage.dev/dunnage/plan]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the console cannot write"}
        sandbox:
          list-mode: lax
          files: ["**/internal/sandbox/**", "!**/sandboxtest/**", "!**/internal/sandbox/image/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/sandbox]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "the sandbox knows nothing of releases"}
            - {pkg: dunnage.dev/dunnage/internal/sandbox/image, desc: "it imports the loaders; take a pull.Puller"}
        # A front end gives the sandbox its images. They come through the same logins and transport as a source does.
        images:
          list-mode: lax
          files: ["**/internal/sandbox/image/**", "!**/imagetest/**", "!$test"]
          allow: [
            dunnage.dev/dunnage/internal/fileio, dunnage.dev/dunnage/internal/sandbox/info, dunnage.dev/dunnage/internal/sandbox/pull,
            dunnage.dev/dunnage/internal/source/fetch]
          deny:
            - {pkg: dunnage.dev/dunnage, desc: "images know nothing of releases or Pods"}
        # The command line and cmd may import every layer above this line.
        shipped:
          list-mode: lax
          files: ["!**/internal/{test,build}/**", "!**/{cli,crd,image,kind,remote,sandbox}test/**", "!$test"]
          allow: [dunnage.dev/dunnage/internal/build/headroom]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/build, desc: it is not shipped}
            - {pkg: dunnage.dev/dunnage/internal/cli/clitest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/crd/migrate/kindtest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/crd/schema/crdtest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/sandbox/image/imagetest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/sandbox/sandboxtest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/source/remotetest, desc: it is for tests}
            - {pkg: dunnage.dev/dunnage/internal/test, desc: it is for tests}

        # Large dependencies. The layers keep them from whatever may not import their importers.
        loaders:
          files: ["!${config-path}/source/**", "!**/internal/{source,command/split,build/image,sandbox/image}/**", "!$test"]
          deny:
            - {pkg: github.com/go-git, desc: only the loaders know git}
            - {pkg: github.com/google/go-containerregistry, desc: only the loaders know registries}
            - {pkg: helm.sh/helm, desc: only the loaders know Helm}
            - {pkg: sigs.k8s.io/kustomize, desc: only the loaders know kustomize}
        flags:
          files: ["!${config-path}/cmd/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: dunnage.dev/dunnage/internal/cli, desc: nothing imports a front end}
            - {pkg: github.com/spf13/cobra, desc: only the command line has flags}
        control-plane:
          files: ["!**/internal/sandbox/{node,plane}/**"]
          deny:
            - {pkg: go.etcd.io, desc: only the sandbox links etcd}
            - {pkg: k8s.io/kubernetes, desc: only the sandbox links the control plane}
  exclusions:
    presets: [std-error-handling]
    rules:
      # The lock and the record's parts are Dunnage's own, and tests and the sandbox play other writers.
      - {path: '_test\.go$|(^|/)internal/(engine/gate|release/(lock|blob)|sandbox|test|build|crd/migrate/kindtest)/', linters: [forbidigo]}
      - {path: '_test\.go$', linters: [lll]}
      - {source: '// \+kubebuilder:', linters: [lll]} # A marker must stand on one line.
      # Published kustomizations still use the fields that kustomize deprecates.
      - {path: internal/source/kustomize/, linters: [staticcheck], text: "SA1019: k\\."}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
