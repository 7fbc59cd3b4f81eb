# The bundled `variety` model: Castilian, its medieval neighbours, Latin and the rest.
extends: period.yaml
data:
  label: variety
