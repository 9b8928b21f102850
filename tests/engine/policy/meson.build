policy_test = executable('policy_test', 'policy_test.c', 'case.c', dependencies: test_support)

foreach name : ['estimate', 'leveled', 'marked', 'tiered', 'trim', 'victims']
  test('policy_' + name, policy_test, args: files(name + '.txt'), suite: 'engine')
endforeach
