#pragma once

#include <format>
#include <string_view>

// The build includes this in every source. libstdc++ ships std::format compiled only for C++20, and otherwise
// each source compiles it anew, which is a fifth of all code. Other releases go without.
#if _GLIBCXX_RELEASE == 16
#define BRUME_FORMAT_INSTANCE                                                       \
  template std::__format::_Sink_iter<char> std::__format::__do_vformat_to<char, 1>( \
      std::__format::_Sink_iter<char>, std::string_view, std::format_context&)
extern BRUME_FORMAT_INSTANCE;
#endif
