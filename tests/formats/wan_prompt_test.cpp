#include "formats/wan_prompt.h"

#include <gtest/gtest.h>

namespace brume::testing {
namespace {

TEST(WanPrompt, FullWidthFormsBecomePlainButChinesePunctuationStays) {
  EXPECT_EQ(clean_wan_prompt("色调艳丽，过曝。ＪＰＥＧ　残留、（字幕）！ｶﾞ"),
            "色调艳丽,过曝。JPEG 残留、(字幕)!ガ");
}

TEST(WanPrompt, QuotesAndLigaturesBecomePlainAndAccentsAreComposed) {
  EXPECT_EQ(clean_wan_prompt("“it’s” ﬁne ŉ cafe\u0301 x² ½…"), "\"it's\" fine 'n café x² ½…");
  EXPECT_EQ(clean_wan_prompt("it\u0092s \u0085"), "it's …");
}

TEST(WanPrompt, EntitiesAreRead) {
  EXPECT_EQ(
      clean_wan_prompt("R&D &amp;amp;amp; caf&eacute; it&#x2019;s &#8364;5 &copy2027 &#0;&#1;&#99999999999;"),
      "R&D & café it's €5 ©2027 \ufffd\ufffd");
  EXPECT_EQ(clean_wan_prompt("CAF&EACUTE; &UNKNOWN;"), "CAFÉ &UNKNOWN;");
  EXPECT_EQ(clean_wan_prompt("&nbsp;&yuml; &unknown; &#;"), "ÿ &unknown; &#;");
}

TEST(WanPrompt, InMarkupEntitiesAreReadOnlyTwiceAndNotMended) {
  EXPECT_EQ(clean_wan_prompt("&rsquo;\n<b> &rsquo;\n&amp;amp;amp;"), "' <b> ’ &amp;");
}

TEST(WanPrompt, ControlCodesGoAndWhiteSpaceBecomesSingleSpaces) {
  EXPECT_EQ(clean_wan_prompt("\ufeff a\u00a0\t\r\n\x1b[1;31mb\x7f\u2028c\u200b \xff "), "a b c\u200b \ufffd");
  EXPECT_EQ(clean_wan_prompt(" \n"), "");
}

}  // namespace
}  // namespace brume::testing
