#include "formats/html_entities.h"

#include <map>
#include <ranges>

namespace brume {
namespace {

using Entities = std::map<std::string_view, char16_t>;

// From U+00A0 on.
constexpr std::string_view kLatin1 =
    "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2 "
    "sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc "
    "Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve "
    "Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute "
    "acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute icirc iuml eth ntilde "
    "ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn yuml";

const Entities& bare_entities() {
  static const Entities all = [] {
    Entities entities{{"amp", u'&'}, {"AMP", u'&'},  {"lt", u'<'},   {"LT", u'<'},   {"gt", u'>'},
                      {"GT", u'>'},  {"quot", u'"'}, {"QUOT", u'"'}, {"COPY", u'©'}, {"REG", u'®'}};
    for (char16_t letter = 0xa0; const auto name : std::views::split(kLatin1, ' '))
      entities.emplace(std::string_view(name), letter++);
    return entities;
  }();
  return all;
}

}  // namespace

std::optional<char16_t> html_entity(std::string_view name) {
  static const Entities later{
      {"apos", u'\''},       {"OElig", u'Œ'},     {"oelig", u'œ'},     {"Scaron", u'Š'},
      {"scaron", u'š'},      {"Yuml", u'Ÿ'},      {"ensp", u'\u2002'}, {"emsp", u'\u2003'},
      {"thinsp", u'\u2009'}, {"zwnj", u'\u200c'}, {"zwj", u'\u200d'},  {"lrm", u'\u200e'},
      {"rlm", u'\u200f'},    {"ndash", u'–'},     {"mdash", u'—'},     {"lsquo", u'‘'},
      {"rsquo", u'’'},       {"sbquo", u'‚'},     {"ldquo", u'“'},     {"rdquo", u'”'},
      {"bdquo", u'„'},       {"dagger", u'†'},    {"Dagger", u'‡'},    {"bull", u'•'},
      {"hellip", u'…'},      {"permil", u'‰'},    {"prime", u'′'},     {"Prime", u'″'},
      {"lsaquo", u'‹'},      {"rsaquo", u'›'},    {"euro", u'€'},      {"trade", u'™'},
      {"larr", u'←'},        {"uarr", u'↑'},      {"rarr", u'→'},      {"darr", u'↓'},
      {"harr", u'↔'},        {"minus", u'−'},     {"hearts", u'♥'}};
  for (const Entities* entities : {&bare_entities(), &later})
    if (const auto found = entities->find(name); found != entities->end()) return found->second;
  return std::nullopt;
}

bool is_bare_html_entity(std::string_view name) { return bare_entities().contains(name); }

}  // namespace brume
