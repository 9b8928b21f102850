engine_sources += files(
  'claims.c',
  'keyring.c',
  'secret.c',
  'slot.c',
  'slot_files.c',
  'slot_list.c',
  'slot_salvage.c',
  'unlock.c',
)
