fs_sim = declare_dependency(
  link_with: static_library('fs-sim',
    files(
      'copies.c',
      'crashes.c',
      'faults.c',
      'listing.c',
      'settings.c',
      'sim.c',
      'steps.c',
      'sweep.c',
      'sync_sites.c',
    ),
    dependencies: fs_model,
  ),
  dependencies: [fs_model, alloc_faults],
)
