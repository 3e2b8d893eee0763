//! The Sprig functions that change a map in place, and `deepCopy`, which protects a map from them.

use std::sync::Arc;

use gotmpl::Value;

use super::call::{FunctionCall, TemplateFunction, expect_string, fail_with_type_error};
use super::error::RenderError;
use super::heap::Entries;

pub fn find_mutating_function(name: &str) -> Option<TemplateFunction> {
    Some(match name {
        "set" => |call| match call.expect_arguments()? {
            [Value::Nil, _, _] => fail_with_type_error("an object", &Value::Nil),
            [map, key, value] => {
                let key = expect_string(key)?;
                edit_map(call, map, |entries| _ = entries.insert(key.into(), value.clone()))
            }
        },
        "unset" => |call| {
            let [map, key] = call.expect_arguments()?;
            let key = expect_string(key)?;
            edit_map(call, map, |entries| _ = entries.remove(key))
        },
        "merge" | "mustMerge" => |call| merge_arguments(call, false),
        "mergeOverwrite" | "mustMergeOverwrite" => |call| merge_arguments(call, true),
        "deepCopy" | "mustDeepCopy" => |call| call.expect_arguments().map(|[value]| copy_value(value)),
        _ => return None,
    })
}

fn edit_map(
    call: &mut FunctionCall,
    map: &Value,
    edit: impl FnOnce(&mut Entries),
) -> Result<Value, RenderError> {
    let map = call.expect_map(map)?;
    let mut entries = Entries::clone(&map);
    edit(&mut entries);
    call.heap.replace_entries(&map, entries, call.budget)
}

fn merge_arguments(call: &mut FunctionCall, overwrites: bool) -> Result<Value, RenderError> {
    let (target, sources) = call.split_first_argument()?;
    let target = call.expect_map(target)?;
    for source in sources {
        // The merge of an earlier source may have changed this one.
        let source = call.heap.resolve_value(source.clone(), call.budget)?;
        call.budget.charge_value(&source)?;
        let source = call.expect_map(&source)?;
        merge_maps(call, &target, &source, overwrites)?;
    }
    Ok(Value::Map(target))
}

/// Merges `source` into `target`, and returns the new version of `target`. Unless `overwrites` is set, `source` replaces
/// only the empty values, which include `false` and 0.
fn merge_maps(
    call: &mut FunctionCall,
    target: &Arc<Entries>,
    source: &Entries,
    overwrites: bool,
) -> Result<Value, RenderError> {
    let mut entries = Entries::clone(call.heap.get_current_version(target));
    for (key, value) in source {
        let merged = match (entries.get(key), value) {
            (Some(Value::Map(nested_target)), Value::Map(nested_source)) => {
                Some(merge_maps(call, nested_target, nested_source, overwrites)?).filter(Value::is_truthy)
            }
            _ if overwrites => None,
            (_, Value::Nil) => continue,
            (existing, _) => existing.filter(|existing| existing.is_truthy()).cloned(),
        };
        entries.insert(key.clone(), merged.unwrap_or_else(|| value.clone()));
    }
    call.heap.replace_entries(target, entries, call.budget)
}

fn copy_value(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(copy_value).collect()),
        Value::Map(map) => {
            Value::Map(Arc::new(map.iter().map(|(key, value)| (key.clone(), copy_value(value))).collect()))
        }
        scalar => scalar.clone(),
    }
}
