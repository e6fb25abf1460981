.PHONY: fixtures
fixtures: ## Record this version's folders and protocol as NAME, for later versions to be tested on; see CONTRIBUTING.md.
	$(GO) test -trimpath -count=1 -tags integration,fixtures ./test/e2e -run '^TestRecordFixture$$' -fixture '$(NAME)'
