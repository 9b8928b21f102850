engine_sources += files(
  'keyring.c',
  'secret.c',
  'slot.c',
  'slot_files.c',
  'slot_list.c',
  'unlock.c',
)
