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
  'tally.c',
)
