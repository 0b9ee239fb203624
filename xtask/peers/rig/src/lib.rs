#[rig::rig_tool(description = "Add two numbers.")]
pub async fn add(a: i64, b: i64) -> Result<i64, rig::tool::ToolExecutionError> {
    Ok(a + b)
}
