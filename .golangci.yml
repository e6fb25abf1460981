version: "2"

run:
  build-tags: [integration]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, nilerr, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    staticcheck:
      checks: [all, -ST1000, -QF1008]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T"}]
        - name: var-naming
        - name: indent-error-flow
    # The direction of imports; docs/code.md has the map. Each rule denies every
    # package of this module but those that it lists.
    depguard:
      rules:
        storage:
          files: ["${base-path}/storage/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/internal/s3test]
          deny: &module [{pkg: playpen/, desc: "imports point down the list in docs/code.md"}]
        signing:
          files: ["${base-path}/signing/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/signing]
          deny: *module
        provisioning:
          files: ["${base-path}/provisioning/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/signing, playpen/provisioning, playpen/internal/pvetest]
          deny: *module
        vocabulary:
          files: ["${base-path}/internal/{text,version,meter,job,wire,site}/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/signing, playpen/internal/text, playpen/internal/version, playpen/internal/meter, playpen/internal/job, playpen/internal/wire]
          deny: *module
        machine:
          files: ["${base-path}/internal/{runner,uplink,sandbox,egress,rescue}/**"]
          list-mode: lax
          allow:
            [playpen/storage, playpen/signing, playpen/provisioning,
             playpen/internal/text, playpen/internal/version, playpen/internal/meter, playpen/internal/job, playpen/internal/wire,
             playpen/internal/runner, playpen/internal/uplink, playpen/internal/sandbox,
             playpen/internal/egress, playpen/internal/rescue, playpen/internal/site]
          deny: *module
        host:
          files: ["${base-path}/internal/{host,gateway,fleet,ledger}/**"]
          list-mode: lax
          allow:
            [playpen/storage, playpen/signing, playpen/provisioning,
             playpen/internal/text, playpen/internal/version, playpen/internal/meter, playpen/internal/job, playpen/internal/wire,
             playpen/internal/host, playpen/internal/gateway, playpen/internal/fleet, playpen/internal/ledger,
             playpen/internal/pvetest]
          deny: *module
        operator:
          files: ["${base-path}/internal/{client,api,mcp}/**"]
          list-mode: lax
          allow:
            [playpen/storage, playpen/signing, playpen/provisioning,
             playpen/internal/text, playpen/internal/version, playpen/internal/meter, playpen/internal/job, playpen/internal/wire,
             playpen/internal/client, playpen/internal/api, playpen/internal/mcp, playpen/internal/ledger, playpen/internal/site]
          deny: *module
        commands-only:
          files: ["${base-path}/internal/{console,home}/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/signing, playpen/internal/text, playpen/internal/version, playpen/internal/meter, playpen/internal/job, playpen/internal/console/progress]
          deny: *module
        service:
          files: ["${base-path}/internal/service/**"]
          list-mode: lax
          allow: [playpen/storage, playpen/internal/text]
          deny: *module
        doubles:
          files: ["!$test"]
          list-mode: lax
          deny:
            - {pkg: playpen/internal/pvetest, desc: "only tests may import a double"}
            - {pkg: playpen/internal/s3test, desc: "only tests may import a double"}
  exclusions:
    rules:
      # Where a Close can lose data, the code checks it.
      - linters: [errcheck]
        text: "\\.Close` is not checked"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [playpen]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
