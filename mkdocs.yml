# The manual as a site. `mkdocs build --strict` fails on any broken link, and `mkdocs serve` shows it.
site_name: partiallabel
site_description: Classifiers and resolved labels from candidate sets, votes and coarse labels
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [src]

nav:
  - Home: index.md
  - Installing: install.md
  - Tutorials:
      - quickstart.md
      - tutorials/crowd-votes.md
      - tutorials/language-models.md
      - tutorials/coarse-photos.md
      - tutorials/new-method.md
  - How-to guides:
      - report.md
      - review.md
      - gold.md
      - annotators.md
      - tags.md
      - fine-tuning.md
      - serving.md
      - api.md
      - extending.md
      - reproduce.md
      - benchmarks.md
  - Explanations:
      - labels.md
      - methods.md
      - results.md
      - performance.md
      - architecture.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/torch.md
      - formats.md
      - exports.md
      - data-files.md
      - outputs.md
      - glossary.md
  - Project: # docs/hooks.py brings these in from the top of the repository.
      - Overview: project/README.md
      - project/CHANGELOG.md
      - project/CONTRIBUTING.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The theme's fonts would come from Google, and the site loads nothing from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # These are the anchors that GitHub makes, so one link serves the repository and the site.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
