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
      - reading-gradients.md
      - undefined-gradients.md
      - derivatives.md
      - loops.md
      - custom-rules.md
      - fitting.md
      - saving.md
      - debugging.md
      - cuda.md
      - distributed.md
      - migrating.md
  - Reference:
      - reference.md
      - guarantees.md
      - performance.md
  - Inside:
      - architecture.md
      - extending.md
