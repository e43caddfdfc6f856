hlod_add_test(support_test SOURCES cpu_quota_test.cc support_test.cc LIBRARIES hlod_support)
