# make format, and make lint. Name files to look at those alone: make lint FILES='proto/row.c'.

VENV := build/deps/venv
# Each release of LLVM formats and warns a little differently.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14

OTHER_SHELL_FILES := .ci/run client/completions/cubind.bash \
	$(wildcard scripts/package/debian/p*)
FILES = $(shell find $(wildcard include proto compiler daemon client tests scripts) \
	-name build -prune -o \
	-type f \( -name '*.[ch]' -o -name '*.[ch]pp' \
	-o -name '*.py' -o -name '*.pyi' -o -name '*.sh' \) -print) \
	$(wildcard *.py) $(OTHER_SHELL_FILES)
C_FILES = $(filter %.c %.h %.cpp %.hpp,$(FILES))
PYTHON_FILES = $(filter %.py %.pyi,$(FILES))
SHELL_FILES = $(filter %.sh $(OTHER_SHELL_FILES),$(FILES))
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))

.PHONY: format lint lint-format lint-tidy lint-ruff lint-mypy lint-shell lint-layers lint-tools

format:
	@$(if $(C_FILES),$(CLANG_FORMAT) -i $(C_FILES))
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff check -q --fix-only $(PYTHON_FILES))
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff format -q $(PYTHON_FILES))

lint: lint-layers lint-format lint-ruff lint-mypy lint-shell lint-tidy

format lint-format lint-ruff lint-mypy lint-shell: lint-tools
lint-tools:
	@scripts/packages.sh install lint
	@scripts/setup.sh tools

lint-layers: lint-tools
	@$(VENV)/bin/python scripts/layers.py

lint-shell:
	@$(if $(SHELL_FILES),shellcheck -x $(SHELL_FILES))

lint-format:
	@$(if $(C_FILES),$(CLANG_FORMAT) --dry-run --Werror $(C_FILES))

lint-ruff:
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff check -q $(PYTHON_FILES))
	@$(if $(PYTHON_FILES),$(VENV)/bin/ruff format -q --diff $(PYTHON_FILES))

lint-mypy:
	@$(if $(TYPED_FILES),$(VENV)/bin/mypy --strict --no-error-summary \
		--cache-dir build/lint/mypy $(TYPED_FILES))

# clang-tidy takes the compiler's place in a build of empty objects. So it sees each file with
# that file's own flags, and sees it again only after a change.
ifdef TIDY
define COMPILE
@mkdir -p $(@D) && echo "  TIDY  $<"
@$(CC) $(ALL_CPPFLAGS) -MM -MP -MT $@ -MF $(@:.o=.d) $<
@$(CLANG_TIDY) --quiet $< -- $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) $(CLANG_WARNINGS) \
	-fno-caret-diagnostics
@touch $@
endef
TIDY_OBJECTS := $(call objects,$(filter-out $(FOREIGN_SOURCES),$(filter %.c,$(FILES))))
$(TIDY_OBJECTS): .clang-tidy
lint-tidy: $(TIDY_OBJECTS)
	@$(foreach file,$(filter %.cpp,$(FILES)),$(CLANG_TIDY) --quiet $(file) -- $(CXX_FLAGS) -fno-caret-diagnostics &&) true
else
lint-tidy: lint-tools
	@$(MAKE) -k --no-print-directory TIDY=1 BUILD=build/lint $@
endif
