//! Reads the patches of a Flux Kustomization or of a HelmRelease's post-renderer.

use serde_json::json;

use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::output::Setting;

/// Returns the patches in `fields` in kustomize's order. Those in the fields of the beta versions are converted to
/// entries of `patches`.
pub fn list_patches(fields: &Cursor) -> Vec<Setting> {
    let merge_patches = fields
        .list_items("patchesStrategicMerge")
        .into_iter()
        .map(|patch| Setting { value: json!({"patch": patch.value.to_string()}), origin: patch.origin });
    let json_patches = fields.list_items("patchesJson6902").into_iter().map(|patch| Setting {
        value: json!({"patch": patch.value["patch"].to_string(), "target": patch.value["target"]}),
        origin: patch.origin,
    });
    merge_patches
        .chain(fields.list_items("patches").iter().map(Cursor::to_setting))
        .chain(json_patches)
        .collect()
}
