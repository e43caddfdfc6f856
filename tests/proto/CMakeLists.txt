hlod_add_test(proto_test
  SOURCES channel_test.cc endpoint_test.cc hlox_test.cc options_test.cc protocol_test.cc
  LIBRARIES hlod_hlox hlod_protocol)
