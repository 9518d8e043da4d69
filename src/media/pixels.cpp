#include "media/pixels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

/// Calls `function` with a pointer to the samples, of their own type.
template <class Function>
void with_samples(const Picture& picture, const Function& function) {
  const void* samples = picture.samples.get();
  if (picture.type == SampleType::uint8) return function(static_cast<const uint8_t*>(samples));
  if (picture.type == SampleType::uint16) return function(static_cast<const uint16_t*>(samples));
  function(static_cast<const float*>(samples));
}

/// The smallest usual scale that holds the values, or else their own range.
ValueRange window_holding(ValueRange values, SampleType type) {
  const bool floats = type == SampleType::float32;
  for (const float white : {1.F, 255.F, 1023.F, 4095.F, 16383.F, 65535.F}) {
    // Filtering and resampling leave floats a little outside their scale.
    const float margin = floats && white <= 255 ? white / 8 : 0;
    if ((floats || white > 1) && values.black >= -margin && values.white <= white + margin) {
      return {0, white};
    }
  }
  return values;
}

ValueRange chosen_window(const Picture& picture, const PixelOptions& options) {
  if (picture.type == SampleType::uint8) return {0, 255};
  if (!options.window.empty()) return {options.window[0], options.window[1]};
  if (picture.white > 0) return {0, picture.white};
  const ValueRange values = value_range(picture);
  const ValueRange shared = SharedWindows(options.shared).of(picture.type);
  if (shared == ValueRange()) return window_holding(values, picture.type);
  if (window_holding(shared.joined(values), picture.type) != shared) {
    fail(
        "its values, from {:g} to {:g}, lie outside the {:g} to {:g} that the other pictures were "
        "read in. Run again from the start, on all of them",
        values.black, values.white, shared.black, shared.white);
  }
  return shared;
}

std::string describe_window(ValueRange window, const Picture& picture,
                            const PixelOptions& options) {
  const std::string scaled =
      fmt::format("{:g} to {:g} scaled to 0 to 255", window.black, window.white);
  if (!options.window.empty()) return scaled + ", and the rest clipped";
  if (picture.white > 0) return scaled + ", as the file states";
  const bool is_depth = window.black == 0 && window.white <= 65535;
  const std::string_view whose = options.shared == SharedWindows() ? "its" : "all the pictures'";
  return fmt::format("{}, the {} that holds {} values ({} sets another)", scaled,
                     is_depth ? "smallest depth" : "window", whose, option("window"));
}

/// The value of alpha that hides nothing. It is often its type's highest where the colours' is not.
float opaque_alpha(const Picture& picture, ValueRange colours) {
  if (picture.type == SampleType::uint8) return 255;
  const ValueRange values = value_range(picture, picture.channels - 1, 1);
  const float opaque = window_holding(values, picture.type).white;
  return picture.type == SampleType::uint16 && opaque < colours.white ? 65535 : opaque;
}

bool has_transparency(const Picture& picture, float opaque) {
  bool found = false;
  with_samples(picture, [&](const auto* samples) {
    const int64_t count = picture.height * picture.width * picture.channels;
    for (int64_t i = picture.channels - 1; i < count && !found; i += picture.channels) {
      found = samples[i] < opaque;
    }
  });
  return found;
}

struct PixelConversion {
  ValueRange window;
  bool clips = false;
  /// 0 for a picture without alpha.
  float opaque = 0;
  bool blends = false;

  /// `to` has 8-bit samples only if `from` has.
  template <class Sample>
  void convert(const Picture& from, const Sample* samples, const Picture& to, int64_t begin,
               int64_t end) const {
    using Result = std::conditional_t<std::is_same_v<Sample, uint8_t>, uint8_t, float>;
    const auto result = [](float value) {
      return static_cast<Result>(std::is_same_v<Result, float> ? value
                                                               : std::min(value + 0.5F, 255.F));
    };
    const int64_t scaled = opaque > 0 ? from.channels - 1 : from.channels;
    const bool premultiplied = from.last_channel == Picture::LastChannel::premultiplied_alpha;
    const float scale = 255 / (window.white - window.black);
    for (int64_t i = begin; i < end; ++i) {
      const Sample* pixel = samples + i * from.channels;
      Result* out = static_cast<Result*>(to.samples.get()) + i * to.channels;
      const float alpha = opaque > 0 ? pixel[scaled] / opaque : 1;
      for (int64_t c = 0; c < scaled; ++c) {
        float value = (pixel[c] - window.black) * scale;
        if (premultiplied) value = alpha > 0 ? value / alpha : 0;
        if (clips) value = std::clamp(value, 0.F, 255.F);
        if (from.is_negative) value = 255 - value;
        out[c] = result(blends ? value * alpha + 255 * (1 - alpha) : value);
      }
      if (scaled < to.channels) out[scaled] = result(255 * alpha);
    }
  }

  Picture operator()(const Picture& from) const {
    Picture to(from.height, from.width, from.channels - (blends ? 1 : 0),
               from.type == SampleType::uint8 ? from.type : SampleType::float32);
    to.slices = from.slices;
    to.white = 255;
    if (opaque == 0) to.last_channel = from.last_channel;
    with_samples(from, [&](const auto* samples) {
      parallel_ranges(from.height * from.width, from.channels,
                      [&](int64_t begin, int64_t end) { convert(from, samples, to, begin, end); });
    });
    return to;
  }
};

}  // namespace

ValueRange value_range(const Picture& picture, int64_t first, int64_t count) {
  ValueRange range;
  with_samples(picture, [&](const auto* samples) {
    for (int64_t i = 0; i < picture.height * picture.width; ++i) {
      for (const float value : std::span(samples + i * picture.channels + first, count)) {
        if (std::isfinite(value)) range = range.joined({value, value});
      }
    }
  });
  return range;
}

ValueRange value_range(const Picture& picture) {
  const bool is_band = picture.last_channel == Picture::LastChannel::band;
  return value_range(picture, 0, picture.channels - (picture.channels % 2 == 1 || is_band ? 0 : 1));
}

SharedWindows shared_windows(int64_t count, const std::function<Picture(int64_t)>& picture) {
  std::map<SampleType, ValueRange> ranges;
  std::mutex mutex;
  parallel_for(count, [&](int64_t i) {
    Picture one;
    try {
      one = picture(i);
    } catch (const Error&) {
      return;
    }
    if (one.type == SampleType::uint8 || one.white > 0) return;
    const ValueRange values = value_range(one);
    const std::lock_guard lock(mutex);
    ranges[one.type] = ranges[one.type].joined(values);
  });
  SharedWindows shared;
  for (const auto& [type, values] : ranges) shared.of(type) = window_holding(values, type);
  return shared;
}

void check_pixel_options(const PixelOptions& options) {
  const std::vector<float>& window = options.window;
  if (window.empty()) return;
  if (window.size() != 2 || !(window[0] < window[1]) || !std::isfinite(window[1] - window[0])) {
    fail<UsageError>("{} takes two numbers: the value for black, and a higher one for white",
                     option("window"));
  }
  if (options.as_stored) {
    fail<UsageError>("{} and {} contradict each other. Give one", option("window"),
                     option("as_stored"));
  }
}

Picture as_pixels(const Picture& picture, const PixelOptions& options, int64_t channels) {
  if (options.as_stored) return picture;
  const bool is_deep = picture.type != SampleType::uint8;
  const bool is_windowed = !options.window.empty();
  const bool loses_last = picture.channels % 2 == 0 && channels % 2 == 1;
  PixelConversion conversion{chosen_window(picture, options), is_deep && is_windowed};
  std::vector<std::string> changes = picture.changes;
  if (conversion.clips || conversion.window != ValueRange{0, 255} ||
      picture.type == SampleType::uint16) {
    changes.push_back(describe_window(conversion.window, picture, options));
  } else if (is_windowed) {
    changes.push_back(fmt::format("8-bit samples, which {} leaves alone", option("window")));
  }
  if (picture.is_negative) changes.emplace_back("inverted, as the file stores white as zero");
  bool is_multiplied = false;
  if (picture.last_channel == Picture::LastChannel::band) {
    if (loses_last) changes.emplace_back("the last channel, which is not alpha, left out");
  } else if (picture.channels % 2 == 0) {
    conversion.opaque = opaque_alpha(picture, conversion.window);
    if (has_transparency(picture, conversion.opaque)) {
      conversion.blends = loses_last;
      is_multiplied = picture.last_channel == Picture::LastChannel::premultiplied_alpha;
    }
    if (conversion.blends) {
      changes.emplace_back("transparency blended over white");
    } else if (is_multiplied) {
      changes.emplace_back("colours divided by their premultiplied alpha");
    }
  }
  if (picture.channels >= 3 && channels < 3) changes.emplace_back("colours turned to grey");
  Picture pixels = is_deep || conversion.blends || is_multiplied ? conversion(picture) : picture;
  pixels.changes = std::move(changes);
  return pixels;
}

}  // namespace cnnscope
