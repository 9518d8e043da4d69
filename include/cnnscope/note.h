#pragma once

#include <string>

namespace cnnscope {

/// A line that a user should see. Fronts act on its kind, and never on its wording.
struct Note {
  enum class Kind {
    /// What was chosen or done.
    info,
    /// A choice that nothing proves.
    guess,
    /// The model may not compute what its framework would.
    warning,
    /// Something is wrong with the values of this one input.
    fault,
    /// Part of what was asked for was not done.
    left_out,
  };

  std::string text;
  Kind kind = Kind::info;
};

}  // namespace cnnscope
