site_name: fastreg
use_directory_urls: false  # so that it opens from a folder, with no server
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false  # which would load from the network
extra_css: [tables.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}
            filters: ["!^_"]
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Worked examples:
      - worked/pipeline.md
      - worked/path.md
      - worked/insurance.md
      - worked/panel.md
      - worked/survival.md
      - worked/betas.md
      - worked/large-file.md
  - Guide:
      - models.md
      - inference.md
      - survival.md
      - selection.md
      - tables.md
      - formulas.md
      - command-line.md
      - many-fits.md
      - plots.md
      - large-data.md
      - saved-models.md
      - migrating.md
      - choosing-a-solver.md
      - solvers.md
      - benchmarks.md
  - api.md
  - reference.md
  - glossary.md
  - For developers:
      - architecture.md
      - contributing.md
