#pragma once

#include <span>
#include <string_view>

#include "cnnscope/model.h"

// Everything that the program prints goes through here, so names from files stay text.
namespace cnnscope::cli {

/// One line of the result, on standard output.
void print_line(std::string_view line);
/// Throws Error if any of standard output could not be written.
void finish_output();
/// One line about the work, on standard error.
void note(std::string_view line);
/// Prints each. Returns kDoneInPart if one says that something was left out, or else kDone.
int report_notes(std::span<const Note> notes);
void report_error(std::string_view message);
/// The columns of standard output's terminal, or 120 where there is none.
int terminal_width();

/// Names what was left out and why. Returns kDoneInPart if anything was, or else kDone.
int report_skipped(const Model& model, std::span<const Skipped> skipped);

}  // namespace cnnscope::cli
