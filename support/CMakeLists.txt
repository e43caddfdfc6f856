hlod_library(hlod_support . process)
target_link_libraries(hlod_support PUBLIC fmt::fmt PRIVATE OpenSSL::Crypto)
