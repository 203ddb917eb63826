cmake_minimum_required(VERSION 3.18)
project(sparkw2v LANGUAGES C)

option(W2V_STRICT "Treat warnings as errors" OFF)
option(W2V_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# No -ffast-math: the kernel rounds by adding and subtracting a constant, and must see NaN.
add_compile_options(-O3 -ffp-contract=fast -Wall -Wextra -Wshadow -Wconversion)
if(W2V_STRICT)
  add_compile_options(-Werror)
endif()
if(W2V_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

add_library(sparkw2v MODULE src/cpu.c src/frame.c src/plan.c src/tables.c)
target_sources(sparkw2v PRIVATE src/text/dictionary.c src/text/index.c src/text/ngrams.c)
target_sources(sparkw2v PRIVATE src/text/packing.c src/text/split.c)
# With no fused multiply-add, every kind of CPU takes the same walks.
target_sources(sparkw2v PRIVATE src/walks.c)
set_property(SOURCE src/walks.c PROPERTY COMPILE_OPTIONS -ffp-contract=off)
target_sources(sparkw2v PRIVATE src/topics/rows.c src/topics/sampler.c src/topics/seating.c)
target_sources(sparkw2v PRIVATE src/topics/records.c)
set_target_properties(sparkw2v PROPERTIES PREFIX lib SUFFIX .so)
target_link_libraries(sparkw2v PRIVATE m)

# The ABI's version is a digest of its headers, so that no change to them can leave it behind.
set(abi_digests "")
foreach(header src/abi.h src/search/abi.h src/text/abi.h src/topics/abi.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${header} digest)
  string(APPEND abi_digests ${digest})
endforeach()
string(SHA256 digest ${abi_digests})
string(SUBSTRING ${digest} 0 7 digest)
set_property(SOURCE src/cpu.c PROPERTY COMPILE_DEFINITIONS W2V_ABI_VERSION=0x${digest})

# Pairs of counts are quicker to change one by one than as short vectors.
set_property(SOURCE src/topics/sweep.c PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

function(add_instruction_set isa)
  add_library(${isa} OBJECT src/changes.c src/merge.c src/shard.c src/train.c)
  target_sources(${isa} PRIVATE src/search/floats.c src/search/histories.c src/search/sums.c)
  target_sources(${isa} PRIVATE src/busy_rows.c src/train_bags.c src/train_tree.c)
  target_sources(${isa} PRIVATE src/topics/infer.c src/topics/sweep.c)
  target_compile_definitions(${isa} PRIVATE W2V_ISA=${isa} W2V_ISA_${isa})
  target_compile_options(${isa} PRIVATE ${ARGN})
  target_link_libraries(sparkw2v PRIVATE ${isa})
endfunction()

add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  # A row that another thread wrote last then comes ready to be written, in one trip.
  add_instruction_set(avx2 -mavx2 -mfma -mprfchw)
  add_instruction_set(avx512 -mavx512f -mfma -mprfchw)
  # Only the scan of codes takes VNNI. Where AVX-512 lacks that, the scan's AVX2 build runs.
  target_sources(avx2 PRIVATE src/search/codes.c)
  target_sources(avx512 PRIVATE src/search/codes.c)
  set_property(SOURCE src/search/codes.c PROPERTY COMPILE_OPTIONS
               $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,avx512>:-mavx512vnni>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon)
endif()

install(TARGETS sparkw2v LIBRARY DESTINATION sparkw2v/native)
if(SKBUILD)
  # spark-submit wants a script's path, so an install brings the jobs and their settings.
  install(DIRECTORY ../../conf ../../jobs DESTINATION ${SKBUILD_DATA_DIR}/share/sparkw2v
          PATTERN __pycache__ EXCLUDE)
endif()
