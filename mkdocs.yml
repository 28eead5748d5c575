site_name: ctrl-envs
strict: true
use_directory_urls: false # so that the site also opens from disk
theme: readthedocs
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__
hooks: [docs/from_code.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
markdown_extensions: [tables, fenced_code, toc: { permalink: true }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            { heading_level: 3, show_root_heading: true, show_root_full_path: false, show_source: false, show_bases: false, members_order: source, show_root_toc_entry: true }
nav:
  - Home: index.md
  - tutorial.md
  - glossary.md
  - Environments: [tasks.md, environments.md, curricula.md]
  - Agents: [agents.md, stable-baselines3.md, dopamine.md, basal-ganglia.md, pfc-learned.md, continual-learning.md]
  - Experiments: [benchmarking.md, tuning.md, fitting.md]
  - Your own: [add-a-curriculum.md, add-a-task.md, add-an-agent.md]
  - Findings: [results.md, people.md, replications.md, schroll2012.md, performance.md]
  - Reference: [ids.md, settings.md, commands.md, api.md, architecture.md, Changelog: changelog.md]
