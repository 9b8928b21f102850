engine_sources += files(
  'address_list.c',
  'block_io.c',
  'data_block.c',
  'filter.c',
  'index_block.c',
  'root.c',
  'table.c',
  'table_builder.c',
  'table_cursor.c',
  'table_layout.c',
  'table_verify.c',
  'tally.c',
)
