#include "formats/records/pusa.h"

#include <algorithm>
#include <unordered_map>

#include "formats/records/datasets/file_names.h"
#include "formats/records/example.h"
#include "formats/records/tables.h"
#include "formats/records/tables/rows.h"
#include "formats/records/torch_sample.h"

namespace brume {
namespace {

constexpr std::string_view kEnding = ".tensors.pth";

std::string serialized(const Arrays& tensors, const std::string& name, std::size_t rank,
                       const FileInfo& file) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) fail<InputError>("{} has no tensor \"{}\".", file.address, name);
  Shape shape = found->second.shape();
  while (shape.size() > rank && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() != rank)
    fail<InputError>("The \"{}\" of {} is {}, where {} axes are needed.", name, file.address,
                     to_string(shape), rank);
  return serialize_tensor(found->second.reshape(shape).to(DType::F32));
}

}  // namespace

std::vector<FileInfo> find_pusa_files(const Storage& storage, const std::string& folder) {
  const std::optional<FileInfo> table = storage.find(join_address(folder, "metadata.csv"));
  if (!table) return {};
  std::vector<FileInfo> files = storage.list(join_address(folder, "train"));
  std::erase_if(files, [](const FileInfo& file) { return !file.address.ends_with(kEnding); });
  if (!files.empty()) files.insert(files.begin(), *table);
  return files;
}

PusaFolder::PusaFolder(Storage storage, const std::vector<FileInfo>& files, const Columns& columns)
    : storage_(std::move(storage)) {
  std::unordered_map<std::string_view, const FileInfo*> by_address;
  for (const FileInfo& file : files) by_address[file.address] = &file;
  const FileInfo& table = files.front();
  const auto reader =
      open_csv(storage_, {table}, {.caption = columns.caption, .needs_caption = false, .takes_first = true});
  while (std::optional<Record> listed = reader->next()) {
    Row& row = rows_.emplace_back(*std::move(listed));
    if (!row.listed.problem.empty()) continue;
    const std::string address =
        std::format("{}train/{}{}", datasets::folder_of(table.address), row.listed.image.path, kEnding);
    if (const auto found = by_address.find(address); found != by_address.end())
      row.tensors = *found->second;
    else
      row.listed.problem = std::format("There is no file {:.500}.", address);
  }
  if (rows_.empty()) fail<InputError>("{} has no rows.", table.address);
}

Record PusaFolder::at(Index index) const {
  const auto& [listed, file] = rows_.at(index);
  if (!listed.problem.empty()) return {.where = listed.where, .problem = listed.problem};
  try {
    const std::string bytes = storage_.read(file, kLargestRecord);
    if (!bytes.starts_with("PK"))
      return {.where = file.address,
              .problem = tables::not_of_format(bytes, "a file of PyTorch 1.6 or later")};
    const Arrays tensors = read_torch_sample(bytes, file.address);
    Example example;
    example.bytes["latents"].push_back(serialized(tensors, "latents", 4, file));
    example.bytes["encoder_hidden_states"].push_back(serialized(tensors, "context", 2, file));
    if (!listed.captions.empty()) example.bytes["caption"] = listed.captions;
    return {.where = file.address, .example = serialize_example(example)};
  } catch (const AccessError&) {
    throw;
  } catch (const InputError& problem) {
    return {.where = file.address, .problem = problem.what()};
  }
}

}  // namespace brume
