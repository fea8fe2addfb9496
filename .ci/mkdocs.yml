site_name: symgrad
docs_dir: ../docs
site_dir: ../site
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Tutorial: index.md
  - Examples: examples.md
  - Guides:
      - functions.md
      - fitting.md
      - pymc.md
      - native.md
      - loops.md
      - derivatives.md
      - sparsity.md
      - solvers.md
      - reading-gradients.md
      - undefined-gradients.md
      - large-models.md
      - saving.md
      - debugging.md
      - custom-rules.md
      - distributed.md
      - cuda.md
      - migrating.md
  - Reference:
      - reference.md
      - guarantees.md
      - performance.md
      - file-format.md
  - Inside:
      - architecture.md
      - dialect.md
      - extending.md
