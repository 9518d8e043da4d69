#include "cli/server.h"

#include <httplib.h>
#include <unistd.h>

#include <fmt/core.h>
#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <regex>
#include <sstream>

#include "cnnscope/error.h"

namespace cnnscope {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kPacketType = "application/octet-stream";

std::string random_token() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) throw Error("the system gave no random numbers");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

/// Takes the same time wherever the first difference is.
bool starts_with_secret(std::string_view text, std::string_view secret) {
  if (text.size() < secret.size()) return false;
  unsigned difference = 0;
  for (size_t i = 0; i < secret.size(); ++i)
    difference |= static_cast<unsigned>(text[i] ^ secret[i]);
  return difference == 0;
}

/// Whether the system lists the connection between these ports as opened by another user. Root,
/// which port forwarders may run as, can read the secret anyway.
bool is_other_user(int client_port, int server_port) {
  const std::string from = fmt::format(":{:04X}", client_port);
  const std::string to = fmt::format(":{:04X}", server_port);
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::array<std::string, 8> columns;
      std::istringstream words(line);
      for (std::string& column : columns) words >> column;
      if (columns[1].ends_with(from) && columns[2].ends_with(to) && columns[7] != "0" &&
          columns[7] != std::to_string(geteuid())) {
        return true;
      }
    }
  }
  return false;
}

struct Refusal {
  int status;
  std::string reason;
};

/// Judges a request by its headers, before its body is read.
std::optional<Refusal> refusal(const Request& request, std::string_view root,
                               std::string_view launch) {
  // Any port will do, so that a forwarded one works. It is the name that another site cannot have.
  static const std::regex own_host(R"((127\.0\.0\.1|localhost)(:\d{1,5})?)");
  const std::string host = request.get_header_value("Host");
  if (!std::regex_match(host, own_host))
    return Refusal{403, "This server answers only as 127.0.0.1 or localhost."};
  if (request.has_header("Origin") && request.get_header_value("Origin") != "http://" + host) {
    return Refusal{403, "This server answers only its own page."};
  }
  if (!starts_with_secret(request.path, root) && !starts_with_secret(request.path, launch))
    return Refusal{403, "Open the whole address that cnnscope printed."};
  if (request.method != "GET" && request.method != "POST")
    return Refusal{405, "Only GET and POST are answered."};
  // The library would unpack such a body with no limit.
  if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding") ||
      (request.method == "POST" && !request.has_header("Content-Length"))) {
    return Refusal{411, "An upload must be sent as it is, with its length."};
  }
  if (request.get_header_value<uint64_t>("Content-Length") > Viewer::kUploadBytes) {
    return Refusal{413,
                   fmt::format("An upload may have {} MiB at most.", Viewer::kUploadBytes >> 20)};
  }
  return std::nullopt;
}

/// Through a provider, since the library would spend seconds compressing any other text.
void send_body(Response& response, std::string body, const char* type) {
  const auto shared = std::make_shared<std::string>(std::move(body));
  response.set_content_provider(
      shared->size(), type, [shared](size_t offset, size_t length, httplib::DataSink& sink) {
        // The library passes on a request's Range unchecked.
        return offset < shared->size() &&
               sink.write(shared->data() + offset, std::min(length, shared->size() - offset));
      });
}

}  // namespace

void serve(Viewer& viewer, int port, const std::function<void(const Addresses&)>& ready) {
  const std::string root = "/" + random_token() + "/";
  const std::string launch = "/launch/" + random_token();
  std::atomic<bool> launched = false;
  httplib::Server server;
  // The default would let a second program share the port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_tcp_nodelay(true);
  // One request for each connection: the unread body of a refused one is never taken for the next.
  server.set_keep_alive_max_count(1);
  server.set_payload_max_length(Viewer::kUploadBytes);
  server.set_default_headers({{"Cache-Control", "no-store"},
                              {"Content-Security-Policy", "frame-ancestors 'none'"},
                              {"Cross-Origin-Resource-Policy", "same-origin"},
                              {"X-Content-Type-Options", "nosniff"}});
  server.set_pre_routing_handler([&](const Request& request, Response& response) {
    const std::optional<Refusal> refused = refusal(request, root, launch);
    if (!refused) return httplib::Server::HandlerResponse::Unhandled;
    response.status = refused->status;
    send_body(response, refused->reason, "text/plain");
    return httplib::Server::HandlerResponse::Handled;
  });
  server.Get(launch, [&](const Request& request, Response& response) {
    // Another user could read the browser's arguments, and be quicker than it.
    if (!is_other_user(request.remote_port, request.local_port) && !launched.exchange(true)) {
      return response.set_redirect(root, 303);
    }
    response.status = 403;
    send_body(response, "This address works only once. Open the one that cnnscope printed.",
              "text/plain");
  });
  server.Get(root, [&](const Request&, Response& response) {
    send_body(response, viewer.page(), "text/html");
  });
  server.Get(root + "([a-z]{1,16})", [&](const Request& request, Response& response) {
    send_body(response, viewer.answer(request.matches[1].str(), request.params), kPacketType);
  });
  server.Post(root + "open", [&](const Request& request, Response& response) {
    send_body(response, viewer.open(request.params, request.body), kPacketType);
  });

  const int bound = port == 0                              ? server.bind_to_any_port(kLoopback)
                    : server.bind_to_port(kLoopback, port) ? port
                                                           : -1;
  if (bound < 0)
    throw Error(
        fmt::format("cannot listen on port {}. Choose another with --port, or leave it out", port));
  const std::string origin = fmt::format("http://{}:{}", kLoopback, bound);
  ready({origin + root, origin + launch});
  if (!server.listen_after_bind()) throw Error(fmt::format("the server on port {} stopped", bound));
}

}  // namespace cnnscope
