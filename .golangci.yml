version: "2"

run:
  build-tags: [integration, slow]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, lll, nilerr, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    lll:
      line-length: 120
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
    # The folders under internal show who trusts whom; CONTRIBUTING.md has the map.
    depguard:
      rules:
        operator:
          files: ["${base-path}/internal/operator/**", "!$test"]
          list-mode: lax
          allow: [playpen/internal/host/ledger] # Commands read it while playpen-serve is down.
          deny: [{pkg: playpen/internal/host}, {pkg: playpen/internal/machine}]
        host:
          files: ["${base-path}/internal/host/**", "!$test"]
          list-mode: lax
          deny: [{pkg: playpen/internal/operator}, {pkg: playpen/internal/machine}]
        machine:
          files: ["${base-path}/internal/machine/**", "!$test"]
          list-mode: lax
          deny: [{pkg: playpen/internal/operator}, {pkg: playpen/internal/host}]
        shared:
          files: ["${base-path}/{internal/cli,internal/protocol,provisioning,signing,storage}/**", "!$test"]
          list-mode: lax
          deny: [{pkg: playpen/internal/operator}, {pkg: playpen/internal/host}, {pkg: playpen/internal/machine}]
        doubles:
          files: ["!$test", "!${base-path}/test/**"]
          list-mode: lax
          deny: [{pkg: playpen/test, desc: only tests may import a double}]
  exclusions:
    rules:
      # A struct tag cannot be broken over lines.
      - linters: [lll]
        source: 'jsonschema:"'
      # Nor can a line of the shell scripts and JSON that end-to-end tests quote.
      - linters: [lll]
        path: ^test/e2e/
        source: "`"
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
