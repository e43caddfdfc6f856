# Run as a script. Writes OUTPUT, a C++ file that defines NAMESPACE::kSourceDigest as one digest of
# the files listed in LIST.
file(STRINGS ${LIST} sources)
set(digests "")
foreach(source ${sources})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE ${OUTPUT}
  "namespace ${NAMESPACE} {\nextern const char kSourceDigest[] = \"${digest}\";\n}\n")
