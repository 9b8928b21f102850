tools_include = include_directories('.')

tools_common_library = static_library('tools-common',
  files(
    'common/json.c',
    'common/progress.c',
  ),
  dependencies: [base, jansson],
  c_args: strict_warnings,
)

tools_common = declare_dependency(
  include_directories: tools_include,
  link_with: tools_common_library,
  dependencies: [base, jansson],
)

lsmfsck = executable('lsmfsck',
  files('lsmfsck/main.c', 'lsmfsck/output.c'),
  dependencies: [fs, host, s3, tools_common],
  c_args: strict_warnings,
  install: true,
)
install_symlink('fsck.fuse.lsmfs', install_dir: helper_dir, pointing_to: program_dir / 'lsmfsck')

# The parts of lsmdump's page, as C strings.
page_parts = configuration_data()
foreach macro, name : {
  'PAGE_STYLE': 'page.css',
  'PAGE_BODY': 'page.html',
  'PAGE_HISTORY_SCRIPT': 'history.js',
  'PAGE_VIEW_SCRIPT': 'view.js',
}
  text = import('fs').read('lsmdump/page' / name)
  page_parts.set_quoted(macro, text.replace('\\', '\\\\').replace('\n', '\\n').replace('?', '\\?'))
endforeach
configure_file(output: 'page_parts.h', configuration: page_parts)

lsmdump = executable('lsmdump',
  files(
    'lsmdump/extract.c',
    'lsmdump/html.c',
    'lsmdump/json.c',
    'lsmdump/keys.c',
    'lsmdump/main.c',
    'lsmdump/print.c',
    'lsmdump/request.c',
    'lsmdump/store.c',
    'lsmdump/summary.c',
    'lsmdump/summary_text.c',
  ),
  dependencies: [fs, host, s3, tools_common],
  c_args: strict_warnings,
  install: true,
)

lsmctl = executable('lsmctl',
  files(
    'lsmctl/branch.c',
    'lsmctl/call.c',
    'lsmctl/clone.c',
    'lsmctl/command_table.c',
    'lsmctl/config.c',
    'lsmctl/convert.c',
    'lsmctl/diff.c',
    'lsmctl/du.c',
    'lsmctl/events.c',
    'lsmctl/fetch.c',
    'lsmctl/figures.c',
    'lsmctl/fork.c',
    'lsmctl/help.c',
    'lsmctl/history.c',
    'lsmctl/info.c',
    'lsmctl/key.c',
    'lsmctl/list.c',
    'lsmctl/main.c',
    'lsmctl/maintenance.c',
    'lsmctl/merge.c',
    'lsmctl/options.c',
    'lsmctl/origin.c',
    'lsmctl/output.c',
    'lsmctl/rewrite.c',
    'lsmctl/rollback.c',
    'lsmctl/scrub.c',
    'lsmctl/snapshot.c',
    'lsmctl/snapshot_list.c',
    'lsmctl/snapshot_source.c',
    'lsmctl/stats.c',
    'lsmctl/store.c',
    'lsmctl/target.c',
    'lsmctl/top.c',
    'lsmctl/top_screen.c',
    'lsmctl/transfer.c',
    'lsmctl/watcher.c',
  ),
  dependencies: [fs, host, ncurses, s3, threads, tools_common],
  c_args: strict_warnings,
  install: true,
)
