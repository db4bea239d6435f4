site_name: latentzoo
site_description: A model zoo for Bayesian classification
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - index.md
  - Guides:
      - guides/specimens.md
      - guides/risk-model.md
      - guides/teaching.md
  - choosing.md
  - case-studies.md
  - Models:
      - models/auto.md
      - models/logistic.md
      - models/regression.md
      - models/latent.md
      - models/gaussian.md
      - models/common-components.md
      - models/hierarchical-mixture.md
      - models/mda.md
      - models/localized-lda.md
      - calibration.md
  - Using them:
      - predictions.md
      - decisions.md
      - effects.md
      - summary.md
      - inference.md
      - pymc.md
      - input.md
      - kinds.md
      - files.md
      - comparing.md
      - plots.md
      - report.md
      - calculator.md
      - command-line.md
      - dask.md
      - datasets.md
      - kernels.md
      - variable-selection.md
  - Reference:
      - benchmarks.md
      - saved-files.md
      - architecture.md
      - api.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: auto
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: alphabetical
            inherited_members: true
            docstring_options:
              per_style_options:
                google: {warn_missing_types: false}
                numpy: {warn_missing_types: false}
