#pragma once

#include <string>

namespace brume {

class Problems;

// While one lives, a folder that this thread opens gives its good samples, and the refusal of its bad ones is
// noted in `problems`. So what else is wrong can be told at the same time.
class PostponedRefusals {
 public:
  explicit PostponedRefusals(Problems& problems);
  PostponedRefusals(const PostponedRefusals&) = delete;
  PostponedRefusals& operator=(const PostponedRefusals&) = delete;
  ~PostponedRefusals();

  static void refuse(const std::string& message);  // which is an InputError if none lives

 private:
  Problems* outer_;
};

}  // namespace brume
