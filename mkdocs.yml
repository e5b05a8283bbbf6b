site_name: fairness-shap-ext
site_description: Find the features that make a classifier unfair, and repair it without retraining.
use_directory_urls: false # so that the built pages also open from disk
exclude_docs: "*.py"

theme:
  name: material
  font: false # the default is fetched from Google
  icon:
    logo: material/scale-balance
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
extra_css: [manual.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Parameters are also described in groups, or by reference to `explain`.
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Five minutes: index.md
      - Installing: installing.md
      - From fairlearn and AIF360: switching.md
  - Explain:
      - Choosing a game: games.md
      - Reading the values: reading.md
      - explaining.md
      - inputs.md
      - uncertainty.md
      - shap.md
      - Single rows: local.md
      - conditional.md
      - Group probabilities: soft-groups.md
  - Repair:
      - repairing.md
      - perturbations.md
      - fair-network.md
  - Audit:
      - audit.md
      - command-line.md
      - metrics.md
  - Frameworks:
      - frameworks.md
      - plugins.md
  - Scale:
      - dask.md
      - remote.md
  - Evidence:
      - performance.md
      - matrix.md
      - papers.md
      - datasets.md
  - Reference:
      - api.md
      - limits.md
      - formats.md
      - architecture.md
